#include "engine/drafts/draft_budget.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/sizes.h"

namespace samovar {
namespace {

constexpr double kExplorationFraction = 0.01;  // the fraction of each step's time that is added to the budget
constexpr double kMaxBudgetSteps = 8;          // caps the budget, so that old savings cannot fund bad drafts for long
constexpr double kFirstBudgetSteps = 4;        // so that a few rejections at the start cause no pause
constexpr size_t kFirstPlainSteps = 2;         // for a new batch; the first step after a prefill is often slow
constexpr size_t kPlainStepEvery = 64;
constexpr double kLearningRate = 1.0 / 16;  // the weight of one step in the moving averages of costs
constexpr double kLengthRate = 1.0 / 8;     // higher, since each length of draft has only some of the steps
constexpr double kTrustFade = 1.0 / 512;    // so that a length that once seemed costly is tried again
constexpr double kMinTrust = 0.4;
constexpr size_t kIdleStepsBeforeDoubt = 8;
constexpr double kDoubtRate = 1.0 / 32;
constexpr double kMinTokenCost = 0.02;
constexpr double kMaxTokenCost = 0.9;  // a draft that is nearly certain is still tried, so that the cost is measured

}  // namespace

bool DraftBudget::needs_plain_step() const {
  return plain_steps_ < kFirstPlainSteps || steps_since_plain_ >= kPlainStepEvery;
}

bool DraftBudget::allows_drafts(const DraftBatch& batch) {
  costs_.try_emplace(batch.requests.size(), Costs{.draft_token = batch.min_acceptance});
  return batch.requests.size() == sequences_ && !needs_plain_step() && budget_seconds_ >= 0;
}

// As far as a length has not been measured, its last token costs as much as the one before, or the average if that is
// more.
double DraftBudget::Costs::of_draft(size_t length) const {
  double cost = 0;
  double last_token = 0;
  for (size_t i = 0; i < length; ++i) {
    const double guess = cost + std::max(last_token, draft_token);
    const double next = i < by_length.size() ? std::lerp(guess, by_length[i].cost, by_length[i].trust) : guess;
    last_token = next - std::exchange(cost, next);
  }
  return cost;
}

double DraftBudget::min_acceptance(size_t drafted) const {
  const Costs& costs = costs_.at(sequences_);
  // A draft ends at a length that is due to be measured.
  if (drafted > 0 && drafted <= costs.by_length.size() && costs.by_length[drafted - 1].trust < kMinTrust) return 1;
  // A token may be costly because it starts a tile of rows, and the next one then shares that cost.
  const double before = costs.of_draft(drafted);
  const double cost = std::min(costs.of_draft(drafted + 1) - before, (costs.of_draft(drafted + 2) - before) / 2);
  // An accepted token saves the time that a token takes on average. That is less than a plain step while drafts pay.
  return std::clamp(cost / std::min(costs.generated_token, 1.0), kMinTokenCost, kMaxTokenCost);
}

bool DraftBudget::pays_for_pass(double gain) const {
  return gain > 0 && gain * std::min(costs_.at(sequences_).generated_token, 1.0) * unit_seconds() >= pass_seconds_;
}

void DraftBudget::charge_pass(double seconds) {
  charge(seconds);
  pass_seconds_ = std::lerp(pass_seconds_, std::min(seconds, plain_seconds_), kLearningRate);
}

// Disturbances only ever make a step slower, so a faster step is believed more readily.
void DraftBudget::time_plain_step(double seconds) {
  if (plain_seconds_ == 0) budget_seconds_ += kFirstBudgetSteps * seconds;
  if (plain_steps_ < kFirstPlainSteps) {
    plain_seconds_ = plain_steps_ == 0 ? seconds : std::min(plain_seconds_, seconds);
  } else {
    plain_seconds_ =
        std::lerp(plain_seconds_, std::min(seconds, 2 * plain_seconds_), seconds < plain_seconds_ ? 0.5 : 0.25);
  }
  ++plain_steps_;
  steps_since_plain_ = 0;
}

void DraftBudget::learn_costs(const DecodeStep& step, double draft_seconds) {
  Costs& costs = costs_.at(sequences_);
  if (step.all.drafted > 0) {
    const double added =
        std::clamp((step.seconds - plain_seconds_) / unit_seconds() / static_cast<double>(step.all.drafted), -1.0, 2.0);
    costs.draft_token = std::lerp(costs.draft_token, added, std::max(kLearningRate, 1 / ++costs.samples));
    if (const size_t length = divide_up(step.all.drafted, sequences_); length <= costs.by_length.size()) {
      auto& [cost, trust] = costs.by_length[length - 1];
      cost = std::lerp(cost, added * static_cast<double>(length), std::max(kLengthRate, 1 - trust));
      trust = (1 + trust) / 2;
    }
  }
  for (Costs::Measured& measured : costs.by_length) measured.trust *= 1 - kTrustFade;
  // This moves towards the ratio of all time to all tokens, which an average of each step's ratio would overstate.
  const auto sequences = static_cast<double>(sequences_);
  const double time = std::min((step.seconds + draft_seconds) / plain_seconds_, kMaxBudgetSteps);
  const double tokens = std::min(1 + static_cast<double>(step.all.accepted) / sequences, 1 / kLearningRate);
  costs.generated_token += kLearningRate / 2 * (time - tokens * costs.generated_token);
}

// Only drafts correct the costs. So once these seem too high for any draft, they are lowered until one is tried.
void DraftBudget::doubt_costs(Costs& costs, bool has_drafted) {
  idle_steps_ = has_drafted || budget_seconds_ < 0 ? 0 : idle_steps_ + 1;
  if (idle_steps_ < kIdleStepsBeforeDoubt) return;
  costs.draft_token *= 1 - kDoubtRate;
  for (Costs::Measured& measured : costs.by_length) measured.trust *= 1 - kDoubtRate;
  pass_seconds_ *= 1 - kDoubtRate;
}

double DraftBudget::record_step(const DecodeStep& step) {
  if (step.sequences != sequences_ || step.number != last_step_ + 1) plain_steps_ = 0;
  sequences_ = step.sequences;
  last_step_ = step.number;
  ++steps_since_plain_;
  const double draft_seconds = std::exchange(draft_seconds_, 0);
  budget_seconds_ += kExplorationFraction * step.seconds - draft_seconds;

  const auto costs = costs_.find(sequences_);
  const auto drafted = static_cast<double>(step.all.drafted);
  if (costs != costs_.end() && plain_steps_ > 0) {
    learn_costs(step, draft_seconds);
    doubt_costs(costs->second, step.all.drafted > 0);
    if (step.own.drafted > 0) {
      const double verifying = (step.seconds - plain_seconds_) * static_cast<double>(step.own.drafted) / drafted;
      budget_seconds_ += static_cast<double>(step.own.accepted) * unit_seconds() - verifying;
    }
  }
  if (step.all.drafted == 0) {
    time_plain_step(step.seconds);
  } else if (costs != costs_.end() && step.own.drafted == 0 && needs_plain_step()) {
    // In a large batch another drafter may leave no step plain, so the cost of its tokens is taken off.
    const double token_cost = std::max(costs->second.draft_token, 0.0);
    time_plain_step(step.seconds / (1 + token_cost * drafted / static_cast<double>(sequences_)));
  }
  const double surplus = std::max(budget_seconds_ - kMaxBudgetSteps * plain_seconds_, 0.0);
  budget_seconds_ -= surplus;
  return surplus;
}

}  // namespace samovar
