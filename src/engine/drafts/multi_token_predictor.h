// Drafts with the target model's own multi-token prediction (MTP) block. The block is the draft pass of that model's
// plan (see DraftPass), so it shares the model's back end and pages, and has no prompt of its own to prefill. Each pass
// adds a token to the drafts of several requests, and a DraftBudget says how many passes are worth their time.
#pragma once

#include <optional>
#include <vector>

#include "engine/drafts/clustered_head.h"
#include "engine/drafts/draft_budget.h"
#include "engine/drafts/draft_sampler.h"
#include "engine/drafts/speculation.h"
#include "engine/sampling/logit_row.h"

namespace samovar {

class MultiTokenPredictor final : public Drafter {
 public:
  // The plan must have a draft pass, and outlive the predictor.
  MultiTokenPredictor(const Plan& plan, SpeculationOptions options);

  std::unique_ptr<DraftSession> start_session(CacheOwner owner, size_t prompt_tokens) override;
  void draft(const DraftBatch& batch) override;
  void record_step(const DecodeStep& step) override { budget_.record_step(step); }

 private:
  struct Session;

  // A request whose draft may still grow.
  struct Member {
    DraftRequest* request;
    Session* session;
    std::span<const float> hidden;  // the row that its next draft token is predicted from
  };

  Run next_run(const DraftRequest& request) const;
  void run_pass(const DraftBatch& batch, std::vector<Member>& members, double min_acceptance);

  const DraftPass& pass_;
  size_t vocabulary_size_;
  SpeculationOptions options_;
  DraftBudget budget_;
  DraftCalibration calibration_;
  LogitRow logit_row_;
  std::optional<ClusteredHead> clustered_head_;

  std::vector<Run> runs_;
  std::vector<float> hidden_rows_;  // [run][hidden width]
};

}  // namespace samovar
