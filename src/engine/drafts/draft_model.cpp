#include "engine/drafts/draft_model.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/sizes.h"

namespace samovar {
namespace {

constexpr double kExplorationFraction = 0.01;  // the fraction of each step's time that is added to the budget
constexpr double kMaxBudgetSteps = 4;          // caps the budget, so that old savings cannot fund bad drafts for long
constexpr size_t kPlainStepEvery = 64;         // skips a draft this often, to time a plain step as the context grows
constexpr size_t kMaxChunkTokens = 64;         // kept small, because a new request must wait for the pass to end
constexpr PageId kState{0};
constexpr PageId kSavedState{1};

}  // namespace

// A session only identifies its request. The KV cache and the budget belong to the model, and outlast requests.
class DraftModel::ModelSession final : public Drafter::Session {
 public:
  ModelSession(DraftModel& model, CacheOwner owner, size_t prompt_tokens)
      : model_(model), owner_(owner), prompt_tokens_(prompt_tokens) {}

  std::vector<TokenId> draft(const DraftInput& input) override { return model_.draft(owner_, prompt_tokens_, input); }

 private:
  DraftModel& model_;
  CacheOwner owner_;
  size_t prompt_tokens_;
};

DraftModel::DraftModel(std::unique_ptr<Backend> backend, const BackendLimits& limits, size_t vocabulary_size)
    : backend_(std::move(backend)),
      chunk_tokens_(std::min(limits.rows, kMaxChunkTokens)),
      vocabulary_size_(vocabulary_size),
      logit_row_(vocabulary_size),
      is_recurrent_(limits.states > 0) {
  for (size_t page = 0; page < divide_up(limits.context, kPageTokens); ++page) pages_.push_back(id_at<PageId>(page));
}

std::unique_ptr<Drafter::Session> DraftModel::start_session(CacheOwner owner, size_t prompt_tokens) {
  return std::make_unique<ModelSession>(*this, owner, prompt_tokens);
}

// Cuts the cache back to `length` tokens. A recurrent model can only go back to its saved state, or to the start.
void DraftModel::rewind(size_t length) {
  if (is_recurrent_ && length < cached_.size()) {
    length = length < verified_ ? 0 : verified_;
    if (length > 0) copies_.push_back({kSavedState, kState, Group::state});
  }
  cached_.resize(length);
  verified_ = length;
}

std::span<const float> DraftModel::evaluate(std::span<const TokenId> tokens, size_t output_count, Tokens kind) {
  const size_t first = cached_.size();
  if (kind == Tokens::verified) verified_ = first + tokens.size();
  if (is_recurrent_ && first == verified_) copies_.push_back({kState, kSavedState, Group::state});
  // The target model's vocabulary may be slightly larger. Any valid token can stand in for one that this model lacks.
  for (const TokenId token : tokens) cached_.push_back(std::min(token, id_at<TokenId>(vocabulary_size_ - 1)));
  const Run run{.tokens = std::span(cached_).subspan(first),
                .first_slot = first,
                .page_table = pages_,
                .output_count = output_count,
                .state = kState};
  backend_->submit({.copies = copies_, .runs = {&run, 1}, .wants_only_top_logits = true});
  const Logits logits = backend_->wait();
  copies_.clear();
  std::ranges::copy(tokens, cached_.begin() + first);
  return output_count > 0 ? logit_row_.read(logits, 0).first(vocabulary_size_) : std::span<const float>();
}

// Evaluates at most one chunk of the tokens that the cache lacks. Once it has caught up, it drafts greedily.
std::vector<TokenId> DraftModel::draft(CacheOwner owner, size_t prompt_tokens, const DraftInput& input) {
  if (!input.is_alone || input.max_tokens == 0) return {};
  if (budget_seconds_ < 0 || plain_seconds_ == 0 || steps_since_plain_ >= kPlainStepEvery) return {};
  const std::span<const TokenId> sequence = input.tokens;
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); };
  prompt_tokens = std::min(prompt_tokens, sequence.size() - 1);  // a context shift shortens the sequence
  const size_t common =
      owner == owner_ ? std::ranges::mismatch(cached_, sequence.first(sequence.size() - 1)).in1 - cached_.begin() : 0;
  const bool is_same_conversation = 2 * common >= prompt_tokens || (is_prefilling_ && common == cached_.size());
  if (unrecovered_prefill_seconds_ > 0 && !is_same_conversation) return {};
  owner_ = owner;
  rewind(common);

  std::vector<TokenId> tokens;
  std::span<const TokenId> uncached = sequence.subspan(cached_.size());
  is_prefilling_ = cached_.size() < prompt_tokens;
  if (is_prefilling_) {
    evaluate(uncached.first(std::min(chunk_tokens_, prompt_tokens - cached_.size())), 0);
    unrecovered_prefill_seconds_ += elapsed();
    return {};
  }
  if (uncached.size() > chunk_tokens_) evaluate(uncached.first(chunk_tokens_), 0);
  for (double acceptance = 1;
       uncached.size() <= chunk_tokens_ && tokens.size() < std::min(input.max_tokens, max_draft_length_);) {
    const std::span<const float> logits = evaluate(uncached, 1, tokens.empty() ? Tokens::verified : Tokens::drafted);
    const auto best = std::ranges::max_element(logits);
    float total = 0;
    for (const float logit : logits) total += logit > *best - 10 ? std::exp(logit - *best) : 0;
    // The top token's probability is 1 / total. It is accepted more often than that, because the target model tends to
    // favour the same token, so the estimate is the square root.
    acceptance /= std::sqrt(total);
    if (!(acceptance >= input.min_acceptance && total >= 1)) break;
    tokens.push_back(id_at<TokenId>(best - logits.begin()));
    uncached = std::span(tokens).last(1);
  }
  draft_seconds_ = elapsed();
  return tokens;
}

void DraftModel::record_step(const SoloStep& step) {
  ++steps_since_plain_;
  if (step.drafted == 0) {
    plain_seconds_ = plain_seconds_ == 0 ? step.seconds : (3 * plain_seconds_ + step.seconds) / 4;
    steps_since_plain_ = 0;
  }
  budget_seconds_ += kExplorationFraction * step.seconds;
  budget_seconds_ -= draft_seconds_;
  if (std::exchange(draft_seconds_, 0) > 0 && step.drafted > 0) {
    budget_seconds_ += static_cast<double>(1 + step.accepted) * plain_seconds_ - step.seconds;
    if (step.accepted < step.drafted) max_draft_length_ = std::max<size_t>(max_draft_length_ / 2, step.accepted + 1);
    if (step.accepted == max_draft_length_) ++max_draft_length_;
  }
  // Savings above the cap go towards the cost of the prefill, which also fades slowly by itself.
  const double surplus = std::max(budget_seconds_ - kMaxBudgetSteps * plain_seconds_, 0.0);
  budget_seconds_ -= surplus;
  unrecovered_prefill_seconds_ =
      std::max(unrecovered_prefill_seconds_ - surplus - kExplorationFraction / 2 * step.seconds, 0.0);
}

}  // namespace samovar
