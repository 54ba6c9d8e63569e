#include "engine/drafts/multi_token_predictor.h"

#include <algorithm>
#include <chrono>

namespace samovar {

struct MultiTokenPredictor::Session final : DraftSession {
  explicit Session(MultiTokenPredictor& predictor)
      : sampler(predictor.calibration_, predictor.vocabulary_size_), hidden(predictor.pass_.hidden_width) {}

  void observe(std::span<const TokenId> tokens) override { sampler.observe(tokens); }
  void observe_hidden(const float* row) override { std::copy_n(row, hidden.size(), hidden.begin()); }

  DraftSampler sampler;
  // The model's row for the token before the last. It stays valid while the request is held or preempted.
  std::vector<float> hidden;
};

MultiTokenPredictor::MultiTokenPredictor(const Plan& plan, SpeculationOptions options)
    : pass_(plan.draft_pass.value()),
      vocabulary_size_(plan.vocabulary_size()),
      options_(std::move(options)),
      logit_row_(vocabulary_size_) {
  if (pass_.clusters) clustered_head_.emplace(plan);
}

std::unique_ptr<DraftSession> MultiTokenPredictor::start_session(CacheOwner /*owner*/, size_t /*prompt_tokens*/) {
  return std::make_unique<Session>(*this);
}

// What a pass writes to the block's cache is only for the next passes. The model's step overwrites those slots with
// keys and values from its own hidden rows.
Run MultiTokenPredictor::next_run(const DraftRequest& request) const {
  Run run = request.run;
  run.output_count = 1;
  if (!request.draft.empty()) run.tokens = std::span(request.draft).last(1);
  if (pass_.writes_kv) {
    run.first_slot += request.draft.size();
  } else {
    --run.first_slot;
    ++run.position_offset;
  }
  return run;
}

// Adds a token to each member's draft, or else removes the member.
void MultiTokenPredictor::run_pass(const DraftBatch& batch, std::vector<Member>& members, double min_acceptance) {
  runs_.clear();
  hidden_rows_.clear();
  for (const Member& member : members) {
    runs_.push_back(next_run(*member.request));
    hidden_rows_.insert(hidden_rows_.end(), member.hidden.begin(), member.hidden.end());
  }
  const Logits outputs = batch.run_draft_pass(runs_, hidden_rows_);
  for (size_t row = 0; row < members.size(); ++row) {
    Member& member = members[row];
    const std::span<const float> logits =
        clustered_head_ ? clustered_head_->logits_of(outputs[row]) : logit_row_.read(outputs, row);
    if (options_.on_predicted_logits) options_.on_predicted_logits(*member.request, logits);
    const bool is_extended = member.session->sampler.extend(logits, min_acceptance);
    member.hidden = {outputs.hidden + row * outputs.hidden_stride, is_extended ? pass_.hidden_width : 0};
  }
  std::erase_if(members, [](const Member& member) { return member.hidden.empty(); });
}

void MultiTokenPredictor::draft(const DraftBatch& batch) {
  const bool adapts = !options_.predicts_always;
  if (adapts && !budget_.allows_drafts(batch)) return;

  std::vector<Member> members;
  for (DraftRequest& request : batch.requests) {
    // Only a context shift can leave a sequence with no evaluated token.
    if (request.max_tokens == 0 || request.run.first_slot == 0) continue;
    auto& session = dynamic_cast<Session&>(*request.session);
    session.sampler.begin(request);
    members.push_back({&request, &session, session.hidden});
  }
  for (size_t room = batch.max_tokens, drafted = 0;; room -= members.size(), ++drafted) {
    const double min_acceptance = adapts ? budget_.min_acceptance(drafted) : -1;
    std::erase_if(members, [&](const Member& member) { return !member.session->sampler.may_go_on(min_acceptance); });
    members.resize(std::min(members.size(), room));
    double gain = 0;
    for (const Member& member : members) gain += member.session->sampler.expected_gain(min_acceptance);
    if (members.empty() || (adapts && !budget_.pays_for_pass(gain))) return;

    const auto start = std::chrono::steady_clock::now();
    run_pass(batch, members, min_acceptance);
    budget_.charge_pass(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
}

}  // namespace samovar
