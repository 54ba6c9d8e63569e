// The governor on a simulated machine, against the best fixed number of threads there.
#include "base/thread_governor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace samovar {
namespace {

struct SimulatedMachine {
  size_t cores = 2;
  size_t busy_cores = 0;
  double stall_fraction = 1;  // the fraction of a preemption during which the other threads are stalled

  // A thread on a busy core runs half of the time. A thread beyond the number of cores shares a core with another.
  double preempted(size_t threads) const {
    const size_t sharing = std::min(threads - std::min(threads, cores - busy_cores), busy_cores);
    return 0.5 * static_cast<double>(sharing) + static_cast<double>(threads - std::min(threads, cores));
  }

  double working(size_t threads) const {
    const double running = static_cast<double>(threads) - preempted(threads);
    return running * (1 - stall_fraction * (1 - std::exp(-2 * preempted(threads))));
  }

  double best_speed() const {
    double best = 0;
    for (size_t threads = 1; threads <= cores; ++threads) best = std::max(best, working(threads));
    return best;
  }
};

class Governor : public testing::Test {
 protected:
  // The mean speed over `seconds`, as a fraction of the best fixed thread count's.
  double run(ThreadGovernor& governor, const SimulatedMachine& machine, int seconds) {
    constexpr auto kLength = ThreadGovernor::kWindowLength;
    const auto lasting = [&](double cores) {
      return std::chrono::duration_cast<ThreadGovernor::Duration>(cores * noise_(random_) * kLength);
    };
    const auto count = std::chrono::seconds(seconds) / kLength;
    double sum = 0;
    for (int window = 0; window < count; ++window) {
      const size_t threads = governor.thread_count();
      const double waiting = static_cast<double>(threads) - machine.preempted(threads) - machine.working(threads);
      sum += machine.working(threads);
      now_ += kLength;
      governor.update({kLength, lasting(machine.preempted(threads)), lasting(waiting)}, now_);
    }
    return sum / static_cast<double>(count) / machine.best_speed();
  }

 private:
  std::mt19937 random_{1};
  std::uniform_real_distribution<double> noise_{0.8, 1.2};
  ThreadGovernor::Time now_;
};

TEST_F(Governor, KeepsAllThreadsOnAQuietMachineHoweverMuchTheyWait) {
  using namespace std::chrono_literals;
  ThreadGovernor governor(64);
  for (int window = 0; window < 100; ++window)
    governor.update({24ms, 1ms, 1000ms}, ThreadGovernor::Time(window * 24ms));
  EXPECT_EQ(governor.thread_count(), 64U);
}

TEST_F(Governor, NearsTheBestCountBesideBusyCoresAndRegainsAllAfterThem) {
  for (const auto& [cores, busy_cores] : {std::pair(2U, 1U), {4, 1}, {8, 1}, {8, 5}, {64, 1}, {64, 32}}) {
    SCOPED_TRACE(testing::Message() << busy_cores << " of " << cores);
    ThreadGovernor governor(cores);
    EXPECT_GE(run(governor, {cores, busy_cores}, 10), 0.9);
    run(governor, {cores}, 2);
    EXPECT_EQ(run(governor, {cores}, 1), 1);
  }
}

TEST_F(Governor, NearsTheBestCountWithMoreThreadsThanCores) {
  ThreadGovernor governor(16);
  EXPECT_GE(run(governor, {.cores = 2}, 10), 0.9);
}

TEST_F(Governor, KeepsAThreadOnABusyCoreIfItRarelyStallsTheOthers) {
  ThreadGovernor governor(2);
  EXPECT_GE(run(governor, {.busy_cores = 1, .stall_fraction = 0.05}, 10), 0.99);
}

}  // namespace
}  // namespace samovar
