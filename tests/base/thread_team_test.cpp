// What the members share here is plain memory on purpose: ThreadSanitizer then checks that meetings order it.
#include "base/thread_team.h"

#include <gtest/gtest.h>

#include <chrono>
#include <numeric>
#include <set>

namespace samovar {
namespace {

using Counts = std::vector<size_t>;

void outlast_the_spinning() { std::this_thread::sleep_for(std::chrono::milliseconds(10)); }

class Team : public testing::TestWithParam<size_t> {
 protected:
  ThreadTeam team{GetParam()};
};

TEST_P(Team, EachMemberHasItsOwnThreadAndTheCallerIsTheFirst) {
  std::vector<std::thread::id> threads(team.size());
  team.run([&](size_t member) { threads[member] = std::this_thread::get_id(); });
  EXPECT_EQ(threads[0], std::this_thread::get_id());
  EXPECT_EQ(std::set(threads.begin(), threads.end()).size(), GetParam());
}

TEST_P(Team, EachTaskIsDoneOnce) {
  for (const size_t task_count : {0, 1, 2, 3, 5, 64, 1001, 0, 7}) {
    Counts visits(task_count);
    team.for_each(task_count, [&](size_t /*member*/, size_t task) { ++visits.at(task); });
    EXPECT_EQ(visits, Counts(task_count, 1));
  }
}

TEST_P(Team, AMeetingShowsEveryoneWhatWasWrittenBeforeIt) {
  constexpr size_t kRounds = 300;
  Counts written(team.size());
  Counts right_sums(team.size());
  size_t sum = 0;
  size_t times_alone = 0;
  const auto add_up = [&] {
    sum = std::accumulate(written.begin(), written.end(), size_t{0});
    ++times_alone;
  };
  team.run([&](size_t member) {
    for (size_t round = 1; round <= kRounds; ++round) {
      written[member] = round;
      team.meet(add_up);
      if (sum == round * team.size()) ++right_sums[member];
    }
  });
  EXPECT_EQ(right_sums, Counts(team.size(), kRounds));
  EXPECT_EQ(times_alone, kRounds);
}

TEST_P(Team, TasksAreDealtAgainInsideAJob) {
  constexpr size_t kPhases = 40;
  Counts visits(kPhases);
  team.run([&](size_t member) {
    for (size_t task_count = 1; task_count <= kPhases; ++task_count) {
      team.meet([&] { team.deal(task_count); });
      team.work_off(member, [&](size_t task) { ++visits[task]; });
    }
  });
  for (size_t task = 0; task < kPhases; ++task) EXPECT_EQ(visits[task], kPhases - task);
}

TEST_P(Team, AMemberTakesItsOwnRunInOrderAndThenWhatOthersLeave) {
  const size_t last = team.size() - 1;
  Counts order;
  team.deal(12);
  team.work_off(last, [&](size_t task) { order.push_back(task); });
  ASSERT_EQ(order.size(), 12U);
  for (size_t turn = 0; turn < 12; ++turn) EXPECT_EQ(order[turn], (12 / team.size() * last + turn) % 12);
}

TEST_P(Team, SleepersWakeForAJobAMeetingAndTheEnd) {
  Counts jobs(team.size());
  for (size_t late = 0; late < team.size(); ++late) {
    team.run([&](size_t member) {
      if (member == late) outlast_the_spinning();
      ++jobs[member];
    });
    EXPECT_EQ(jobs, Counts(team.size(), late + 1));
    outlast_the_spinning();
  }
}

TEST_P(Team, EndsBeforeAnyJobOrStraightAfterOne) {
  std::atomic<size_t> calls = 0;
  for (int round = 0; round < 100; ++round) {
    ThreadTeam brief(GetParam());
    if (round % 2 == 1) brief.run([&](size_t /*member*/) { ++calls; });
  }
  EXPECT_EQ(calls, 50 * GetParam());
}

INSTANTIATE_TEST_SUITE_P(Threads, Team, testing::Range<size_t>(1, 5), testing::PrintToStringParamName());

}  // namespace
}  // namespace samovar
