#include "engine/drafts/draft_budget.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace samovar {
namespace {

constexpr double kExplorationFraction = 0.01;  // the fraction of each step's time that is added to the budget
constexpr double kMaxBudgetSteps = 8;          // caps the budget, so that old savings cannot fund bad drafts for long
constexpr double kFirstBudgetSteps = 4;        // so that a few rejections at the start cause no pause
constexpr size_t kFirstPlainSteps = 2;         // for a new batch; the first step after a prefill is often slow
constexpr size_t kPlainStepEvery = 64;
constexpr double kLearningRate = 1.0 / 16;  // the weight of one step in the moving averages of costs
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

// An accepted token saves the time that a token takes on average. That is less than a plain step while drafts pay.
double DraftBudget::min_acceptance() const {
  const Costs& costs = costs_.at(sequences_);
  return std::clamp(costs.draft_token / std::min(costs.generated_token, 1.0), kMinTokenCost, kMaxTokenCost);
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
    const double added = (step.seconds - plain_seconds_) / unit_seconds() / static_cast<double>(step.all.drafted);
    costs.draft_token = std::lerp(costs.draft_token, std::clamp(added, -1.0, 2.0), kLearningRate);
  }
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
