#include "engine/drafts/draft_budget.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace samovar::test {
namespace {

// A machine and a drafter, in made-up seconds. A plain step takes one, however many requests it has.
struct Simulation {
  size_t sequences = 1;
  double token_seconds = 0.1;  // what a draft token adds to a step
  size_t free_tokens = 0;      // so many add nothing, as while a step is bound by memory
  double pass_seconds = 0.1;
  double claimed = 0.8;  // the probability that the drafter gives each of its tokens
  double actual = 0.8;
  DraftBudget budget;
  std::mt19937 random{1};
  size_t step_number = 0;

  double seconds_with(size_t drafted) const {
    return 1 + token_seconds * static_cast<double>(drafted - std::min(drafted, free_tokens));
  }

  size_t draft_length() {
    std::vector<DraftRequest> requests(sequences);
    if (!budget.allows_drafts({requests, 100, 0.4})) return 0;
    size_t length = 0;
    for (double acceptance = claimed; length < 16 && budget.pays_for_pass(static_cast<double>(sequences) *
                                                                          (acceptance - budget.min_acceptance(length)));
         acceptance *= claimed) {
      budget.charge_pass(pass_seconds);
      ++length;
    }
    return length;
  }

  // Tokens per second, over those of plain steps.
  double speedup(size_t steps = 2000) {
    double seconds = 0;
    size_t tokens = 0;
    for (size_t step = 0; step < steps; ++step) {
      const size_t length = draft_length();
      DraftCounts counts{.drafted = length * sequences};
      for (size_t sequence = 0; sequence < sequences; ++sequence) {
        for (size_t i = 0; i < length && static_cast<double>(random() % 1000) < 1000 * actual; ++i) ++counts.accepted;
      }
      const double step_seconds = seconds_with(counts.drafted);
      budget.record_step({++step_number, sequences, step_seconds, counts, counts});
      seconds += step_seconds + pass_seconds * static_cast<double>(length);
      tokens += sequences + counts.accepted;
    }
    return static_cast<double>(tokens) / static_cast<double>(sequences) / seconds;
  }

  // That of the best fixed length of draft.
  double best_speedup() const {
    double best = 1;
    for (size_t length = 1; length <= 16; ++length) {
      const auto count = static_cast<double>(length);
      const double tokens = (1 - std::pow(actual, count + 1)) / (1 - actual);
      best = std::max(best, tokens / (seconds_with(length * sequences) + count * pass_seconds));
    }
    return best;
  }
};

TEST(DraftBudget, FindsNearlyTheBestLengthOfDraft) {
  for (const size_t sequences : {1, 4}) {
    for (const double token_seconds : {0.01, 0.1, 0.3}) {
      Simulation simulation{.sequences = sequences, .token_seconds = token_seconds};
      EXPECT_GT(simulation.speedup(), 0.95 * simulation.best_speedup()) << sequences << " at " << token_seconds;
    }
  }
}

TEST(DraftBudget, StopsADraftWhereItsTokensBecomeCostly) {
  Simulation simulation{.token_seconds = 0.6, .free_tokens = 2, .pass_seconds = 0.02};
  EXPECT_GT(simulation.speedup(), 0.95 * simulation.best_speedup());
}

TEST(DraftBudget, DraftsThatDoNotPayCostAboutOnePercent) {
  EXPECT_GT(Simulation{.actual = 0}.speedup(), 0.985);
  EXPECT_GT((Simulation{.sequences = 4, .actual = 0}.speedup()), 0.985);
  EXPECT_GT(Simulation{.token_seconds = 1.5}.speedup(), 0.985);
  EXPECT_GT(Simulation{.pass_seconds = 2}.speedup(), 0.985);
}

TEST(DraftBudget, DraftsAgainOnceThatPays) {
  for (Simulation simulation : {Simulation{.actual = 0}, Simulation{.token_seconds = 1.5}, {.pass_seconds = 2}}) {
    simulation.speedup();
    simulation.actual = 0.8;
    simulation.token_seconds = simulation.pass_seconds = 0.1;
    EXPECT_GT(simulation.speedup(), 1.5);
  }
}

TEST(DraftBudget, TimesPlainStepsAgainWhenTheBatchChanges) {
  Simulation simulation;
  simulation.speedup(10);
  EXPECT_GT(simulation.draft_length(), 0);
  simulation.sequences = 2;
  EXPECT_EQ(simulation.draft_length(), 0);
  simulation.speedup(2);
  EXPECT_GT(simulation.draft_length(), 0);
}

}  // namespace
}  // namespace samovar::test
