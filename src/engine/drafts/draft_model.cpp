#include "engine/drafts/draft_model.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/sizes.h"

namespace samovar {
namespace {

constexpr double kAllowance = 0.01;     // of each step's time
constexpr double kMostSavedSteps = 4;   // so that a good past does not pay for a bad future
constexpr size_t kPlainStepEvery = 64;  // to time one, as the context grows
constexpr size_t kMostReadAtOnce = 64;  // tokens; a new request waits for this
constexpr PageId kState{0};
constexpr PageId kStateBeforeGuesses{1};

}  // namespace

DraftModel::DraftModel(std::unique_ptr<Backend> backend, const BackendLimits& limits, size_t vocabulary_size)
    : backend_(std::move(backend)),
      most_rows_(std::min(limits.rows, kMostReadAtOnce)),
      vocabulary_size_(vocabulary_size),
      is_recurrent_(limits.states > 0) {
  for (size_t page = 0; page < divide_up(limits.context, kPageTokens); ++page) pages_.push_back(id_at<PageId>(page));
}

// To `length` tokens, or fewer.
void DraftModel::rewind(size_t length) {
  if (is_recurrent_ && length < seen_.size()) {
    length = length < known_ ? 0 : known_;
    if (length > 0) copies_.push_back({kStateBeforeGuesses, kState, Group::state});
  }
  seen_.resize(length);
  known_ = length;
}

std::span<const float> DraftModel::evaluate(std::span<const TokenId> tokens, size_t output_count, Tokens kind) {
  const size_t first = seen_.size();
  if (kind == Tokens::known) known_ = first + tokens.size();
  if (is_recurrent_ && first == known_) copies_.push_back({kState, kStateBeforeGuesses, Group::state});
  // The large model may have a few tokens more. Any other will do in their place.
  for (const TokenId token : tokens) seen_.push_back(std::min(token, id_at<TokenId>(vocabulary_size_ - 1)));
  const Run run{.tokens = std::span(seen_).subspan(first),
                .first_slot = first,
                .page_table = pages_,
                .output_count = output_count,
                .state = kState};
  backend_->submit({.copies = copies_, .runs = {&run, 1}});
  const Logits logits = backend_->wait();
  copies_.clear();
  std::ranges::copy(tokens, seen_.begin() + first);
  return output_count > 0 ? logits[0].first(vocabulary_size_) : std::span<const float>();
}

std::vector<TokenId> DraftModel::draft(CacheOwner owner, std::span<const TokenId> text, size_t prompt_tokens,
                                       const DraftLimits& limits) {
  if (balance_ < 0 || plain_seconds_ == 0 || steps_since_plain_ >= kPlainStepEvery || limits.tokens == 0) return {};
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); };
  prompt_tokens = std::min(prompt_tokens, text.size() - 1);  // a context shift shortens the text
  const size_t common =
      owner == owner_ ? std::ranges::mismatch(seen_, text.first(text.size() - 1)).in1 - seen_.begin() : 0;
  const bool goes_on = 2 * common >= prompt_tokens || (is_reading_ && common == seen_.size());
  if (loan_ > 0 && !goes_on) return {};
  owner_ = owner;
  rewind(common);

  std::vector<TokenId> tokens;
  std::span<const TokenId> unseen = text.subspan(seen_.size());
  is_reading_ = seen_.size() < prompt_tokens;
  if (is_reading_) {
    evaluate(unseen.first(std::min(most_rows_, prompt_tokens - seen_.size())), 0);
    loan_ += elapsed();
    return {};
  }
  if (unseen.size() > most_rows_) evaluate(unseen.first(most_rows_), 0);
  for (double chance = 1; unseen.size() <= most_rows_ && tokens.size() < std::min(limits.tokens, longest_draft_);) {
    const std::span<const float> logits = evaluate(unseen, 1, tokens.empty() ? Tokens::known : Tokens::guessed);
    const auto best = std::ranges::max_element(logits);
    float total = 0;
    for (const float logit : logits) total += logit > *best - 10 ? std::exp(logit - *best) : 0;
    // A model's likeliest token is right more often than its probability says: the other model favours it too.
    chance /= std::sqrt(total);
    if (!(chance >= limits.least_chance && total >= 1)) break;
    tokens.push_back(id_at<TokenId>(best - logits.begin()));
    unseen = std::span(tokens).last(1);
  }
  spent_ = elapsed();
  return tokens;
}

void DraftModel::account_for(const Step& step) {
  ++steps_since_plain_;
  if (step.drafted == 0) {
    plain_seconds_ = plain_seconds_ == 0 ? step.seconds : (3 * plain_seconds_ + step.seconds) / 4;
    steps_since_plain_ = 0;
  }
  balance_ += kAllowance * step.seconds;
  balance_ -= spent_;
  if (std::exchange(spent_, 0) > 0 && step.drafted > 0) {
    balance_ += static_cast<double>(1 + step.accepted) * plain_seconds_ - step.seconds;
    if (step.accepted < step.drafted) longest_draft_ = std::max<size_t>(longest_draft_ / 2, step.accepted + 1);
    if (step.accepted == longest_draft_) ++longest_draft_;
  }
  const double surplus = std::max(balance_ - kMostSavedSteps * plain_seconds_, 0.0);
  balance_ -= surplus;
  loan_ = std::max(loan_ - surplus - kAllowance / 2 * step.seconds, 0.0);
}

}  // namespace samovar
