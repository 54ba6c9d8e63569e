// Adaptive speculation, for a drafter whose passes take time: says whether to draft, and how far. It reads no clock,
// and works for any number of requests in a step.
//
// The budget is in seconds. It grows by the time that accepted draft tokens save, and shrinks by the time spent on
// making and verifying drafts. While it is negative there are no drafts. Every step adds a small fraction of its time,
// so that drafting is tried again later. Savings are measured against "plain" steps, which have no draft tokens. The
// budget asks for those when the batch has changed, and now and then as the contexts grow.
//
// A drafter uses it so:
//
//   if (!budget.allows_drafts(batch)) return;
//   do {
//     run a pass for the requests that are still drafting, and budget.charge_pass(its seconds);
//     keep each token whose draft is accepted with a probability of at least budget.min_acceptance(its place);
//   } while (budget.pays_for_pass(the tokens that another pass is expected to gain));
#pragma once

#include <array>
#include <cstddef>
#include <map>

#include "engine/drafts/drafter.h"

namespace samovar {

class DraftBudget {
 public:
  // Call it first for each batch. The two calls below may be made only if it returns true.
  bool allows_drafts(const DraftBatch& batch);

  // The token that follows `drafted` others is worth verifying if it is accepted, with all of those, with at least this
  // probability. A few tokens may be nearly free, while further ones make the step compute-bound.
  double min_acceptance(size_t drafted) const;

  // Whether one more pass of the drafter is worth its time. `gain` is the sum, over the requests that would take part,
  // of how far the probability that the new token is accepted should exceed min_acceptance().
  bool pays_for_pass(double gain) const;

  void charge_pass(double seconds);
  void charge(double seconds) { draft_seconds_ += seconds; }  // for other work than those passes

  // Returns the savings, in seconds, that the budget has no room for. They may pay for other work of the drafter's.
  double record_step(const DecodeStep& step);

 private:
  // What has been learnt about steps with a certain number of requests. The unit is the time of a plain step, divided
  // by that number.
  struct Costs {
    double draft_token = 0;      // what a draft token adds to a step
    double samples = 1;          // the steps that it rests on; the first estimate counts as one
    double generated_token = 1;  // the time for each generated token, with drafting

    // What drafts of one length add to a step, and how far that is trusted, from 0 to 1.
    struct Measured {
      double cost = 0;
      double trust = 0;
    };
    std::array<Measured, 8> by_length;  // [length - 1]

    double of_draft(size_t length) const;
  };

  bool needs_plain_step() const;
  void time_plain_step(double seconds);
  void learn_costs(const DecodeStep& step, double draft_seconds);
  void doubt_costs(Costs& costs, bool has_drafted);
  double unit_seconds() const { return plain_seconds_ / static_cast<double>(sequences_); }

  std::map<size_t, Costs> costs_;  // by the number of requests
  size_t sequences_ = 0;           // in the current batch
  size_t last_step_ = 0;
  double plain_seconds_ = 0;  // the time of a plain step of the current batch
  size_t plain_steps_ = 0;    // how many that rests on
  size_t steps_since_plain_ = 0;
  size_t idle_steps_ = 0;     // steps in a row without drafts, though the budget allowed some
  double pass_seconds_ = 0;   // moving average of the time of the drafter's passes
  double draft_seconds_ = 0;  // spent on the drafts of the coming step
  double budget_seconds_ = 0;
};

}  // namespace samovar
