// Drafts with a small model that shares the target model's vocabulary. Each pass of it adds a token to the drafts of
// several requests, and a DraftBudget says how many passes are worth their time.
//
// The draft model must prefill each prompt too, which saves nothing at first, so that cost is tracked apart. Once a
// request has ended without recovering it, the draft model starts on no other conversation until later drafts have,
// or until that conversation's reply is so long that its prefill costs little beside it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/drafts/draft_budget.h"
#include "engine/drafts/draft_cache.h"
#include "engine/drafts/draft_sampler.h"
#include "engine/drafts/drafter.h"
#include "engine/sampling/logit_row.h"
#include "plan/backend.h"

namespace samovar {

class DraftModel final : public Drafter {
 public:
  // Drafts for up to `limits.outputs` requests at once, as far as `limits.pages` hold them. A recurrent model needs two
  // states for each. The two vocabularies may differ in padding tokens at their ends.
  DraftModel(std::unique_ptr<Backend> backend, const BackendLimits& limits, size_t vocabulary_size,
             size_t target_vocabulary_size);

  std::unique_ptr<DraftSession> start_session(CacheOwner owner, size_t prompt_tokens) override;
  void draft(const DraftBatch& batch) override;
  void record_step(const DecodeStep& step) override;

 private:
  struct Session;

  // A request that has a sequence in the cache.
  struct Member {
    DraftRequest* request;
    Session* session;
    DraftCache::Sequence* sequence;

    std::span<const TokenId> uncached() const { return request->tokens.subspan(sequence->tokens.size()); }
  };

  std::vector<Member> seat(const DraftBatch& batch);
  DraftCache::Sequence* sequence_for(const Session& session, std::span<const TokenId> tokens);
  void prefill(std::span<const Member> members);
  void extend_drafts(std::vector<Member> members, size_t room);
  void add_run(DraftCache::Sequence& sequence, std::span<const TokenId> tokens, DraftCache::Tokens kind,
               size_t output_count);
  Logits run_pass();

  std::unique_ptr<Backend> backend_;
  size_t chunk_tokens_;     // the most tokens that one pass evaluates
  size_t vocabulary_size_;  // of the tokens that both models have
  DraftCache cache_;
  DraftBudget budget_;
  DraftCalibration calibration_;
  LogitRow logit_row_;
  size_t target_vocabulary_size_;
  size_t session_count_ = 0;
  double unrecovered_prefill_seconds_ = 0;

  // The next pass. The runs point into the tokens, which are therefore never reallocated.
  std::vector<Run> runs_;
  std::vector<TokenId> pass_tokens_;
};

}  // namespace samovar
