// The real DraftModel on a fake back end. That gives the same logits as the target's, so its drafts are right once it
// has learnt to trust its own draws, unless they are spoilt here. Each step is said to take a minute, so that no test
// depends on the clock.
#pragma once

#include "engine/drafts/draft_model.h"
#include "engine/fake_backend.h"

namespace samovar::test {

class FakeDraftModel final : public Drafter {
 public:
  struct Options {
    size_t context;
    size_t sequences = 1;
    bool is_recurrent = false;
    size_t spoils_every = SIZE_MAX;  // in draft tokens
  };

  explicit FakeDraftModel(const Options& options)
      : limits_{.rows = 64,
                .outputs = options.sequences,
                .context = options.context,
                .pages = pages_for(options.context),
                .states = options.is_recurrent ? 2 * options.sequences : 0},
        spoils_every_(options.spoils_every),
        backend_(make_backend(limits_)),
        model_(std::unique_ptr<Backend>(backend_), limits_, kFakeVocabulary, kFakeVocabulary) {}

  std::unique_ptr<DraftSession> start_session(CacheOwner owner, size_t prompt_tokens) override {
    return model_.start_session(owner, prompt_tokens);
  }

  void draft(const DraftBatch& batch) override {
    model_.draft(batch);
    size_t total = 0;
    for (DraftRequest& request : batch.requests) {
      EXPECT_LE(request.draft.size(), request.max_tokens);
      EXPECT_GE(request.run.page_table.size(), pages_for(request.tokens.size() + request.max_tokens));
      total += request.draft.size();
      for (TokenId& token : request.draft) {
        if (++drafted_ % spoils_every_ == 0) token = id_at<TokenId>((index_of(token) + 1) % index_of(kNanToken));
      }
    }
    EXPECT_LE(total, batch.max_tokens);
  }

  void record_step(const DecodeStep& step) override {
    DecodeStep slow = step;
    slow.seconds = 60;
    model_.record_step(slow);
  }

  const FakeBackend& backend() const { return *backend_; }

 private:
  static FakeBackend* make_backend(BackendLimits limits) {
    limits.pages += limits.states;
    return new FakeBackend(limits, {{.full = 1, .state = limits.states > 0 ? 1U : 0U}});
  }

  BackendLimits limits_;
  size_t spoils_every_;
  size_t drafted_ = 0;
  FakeBackend* backend_;  // the model owns it
  DraftModel model_;
};

}  // namespace samovar::test
