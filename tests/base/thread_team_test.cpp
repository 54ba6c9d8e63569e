// The threads share plain, non-atomic memory on purpose, so that ThreadSanitizer checks that loops synchronize it.
#include "base/thread_team.h"

#include <gtest/gtest.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <latch>
#include <numeric>
#include <set>

namespace samovar {
namespace {

using Counts = std::vector<size_t>;

void outlast_the_spinning() { std::this_thread::sleep_for(std::chrono::milliseconds(10)); }

// The threads of a new team, in which no member is parked yet. Each member runs exactly one task, since no task ends
// before all have begun.
std::vector<pthread_t> threads_of_new(ThreadTeam& team) {
  std::vector<pthread_t> threads(team.size());
  std::latch all_have_begun(static_cast<ptrdiff_t>(team.size()));
  team.for_each(team.size(), [&](size_t member, size_t /*task*/) {
    threads[member] = pthread_self();
    all_have_begun.arrive_and_wait();
  });
  return threads;
}

// Blocks threads in a signal handler while it exists, as if the OS had preempted them.
class Suspension {
 public:
  explicit Suspension(const std::vector<pthread_t>& threads) {
    lasts_ = true;
    earlier_handler_ = std::signal(SIGUSR1, [](int) {
      ++held_;
      while (lasts_) usleep(1000);
      --held_;
    });
    for (const pthread_t thread : threads) pthread_kill(thread, SIGUSR1);
    while (held_ < threads.size()) std::this_thread::yield();
  }

  ~Suspension() {
    lasts_ = false;
    while (held_ > 0) std::this_thread::yield();
    std::signal(SIGUSR1, earlier_handler_);
  }

 private:
  static inline std::atomic<bool> lasts_;
  static inline std::atomic<size_t> held_;
  void (*earlier_handler_)(int);
};

class Team : public testing::TestWithParam<size_t> {
 protected:
  ThreadTeam team{GetParam()};
};

TEST_P(Team, EachMemberHasItsOwnThreadAndTheCallerIsTheFirst) {
  const std::vector<pthread_t> threads = threads_of_new(team);
  EXPECT_EQ(threads[0], pthread_self());
  EXPECT_EQ(std::set(threads.begin(), threads.end()).size(), GetParam());
}

TEST_P(Team, EachTaskIsDoneOnce) {
  for (const size_t task_count : {0, 1, 2, 3, 5, 64, 1001, 0, 7}) {
    Counts visits(task_count);
    team.for_each(task_count, [&](size_t /*member*/, size_t task) { ++visits.at(task); });
    EXPECT_EQ(visits, Counts(task_count, 1));
  }
}

TEST_P(Team, EachPartOfAJobIsDoneOnce) {
  Counts visits(team.size());
  team.run([&](size_t part) { ++visits.at(part); });
  EXPECT_EQ(visits, Counts(team.size(), 1));
}

TEST_P(Team, AnExceptionReachesTheCallerAndTheNextLoopWorks) {
  std::latch all_have_begun(static_cast<ptrdiff_t>(team.size()));
  const auto fail_late = [&](size_t /*member*/, size_t /*task*/) {
    all_have_begun.arrive_and_wait();
    throw std::bad_alloc();
  };
  EXPECT_THROW(team.for_each(team.size(), fail_late), std::bad_alloc);
  Counts visits(20);
  team.for_each(visits.size(), [&](size_t /*member*/, size_t task) { ++visits[task]; });
  EXPECT_EQ(visits, Counts(20, 1));
}

// Members that yield inside tasks arrive late at loops, and are preempted enough for the governor to park some.
TEST_P(Team, ALoopSeesAllThatTheLastOneWrote) {
  constexpr size_t kLoops = 1000;
  Counts last(13, 0);
  Counts tasks_of_member(team.size());
  for (size_t loop = 0; loop < kLoops; ++loop) {
    Counts next(last.size());
    team.for_each(last.size(), [&](size_t member, size_t task) {
      next[task] = last[(task + loop) % last.size()] + 1;
      ++tasks_of_member[member];
      if ((task + loop) % 101 == 0) std::this_thread::yield();
    });
    last = next;
  }
  EXPECT_EQ(last, Counts(last.size(), kLoops));
  EXPECT_EQ(std::reduce(tasks_of_member.begin(), tasks_of_member.end()), kLoops * last.size());
}

TEST_P(Team, NoLoopWaitsForAMemberWithoutATask) {
  std::vector<pthread_t> others = threads_of_new(team);
  others.erase(others.begin());
  outlast_the_spinning();
  const Suspension suspension(others);
  Counts order;
  team.for_each(12, [&](size_t member, size_t task) { order.push_back(task + 100 * member); });
  EXPECT_EQ(order, (Counts{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
}

TEST_P(Team, SleepersWakeForALoopAndForItsEnd) {
  outlast_the_spinning();
  Counts visits(team.size());
  std::latch all_have_begun(static_cast<ptrdiff_t>(team.size()));
  team.for_each(team.size(), [&](size_t member, size_t task) {
    all_have_begun.arrive_and_wait();
    if (member > 0) outlast_the_spinning();
    ++visits[task];
  });
  EXPECT_EQ(visits, Counts(team.size(), 1));
}

TEST_P(Team, EndsBeforeAnyLoopOrStraightAfterOne) {
  std::atomic<size_t> calls = 0;
  for (int round = 0; round < 100; ++round) {
    ThreadTeam brief(GetParam());
    if (round % 2 == 1) brief.run([&](size_t /*part*/) { ++calls; });
  }
  EXPECT_EQ(calls, 50 * GetParam());
}

INSTANTIATE_TEST_SUITE_P(Threads, Team, testing::Values<size_t>(1, 2, 3, 4, 9), testing::PrintToStringParamName());

// The CPUs that the calling thread may run on.
std::vector<unsigned> own_cpus() {
  cpu_set_t set{};
  sched_getaffinity(0, sizeof set, &set);
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

TEST(PlacedTeam, MembersRunOnTheirCpusAndTheCallerOnlyWhileItAsks) {
  const std::vector<unsigned> all = own_cpus();
  const size_t core_count = read_topology().cores.size();
  const std::vector<std::vector<unsigned>> wanted{{all.front()}, {all.back()}, all};
  ThreadTeam team(ThreadPlacement{{{wanted[0]}, {wanted[1]}, {}}});
  std::vector<std::vector<unsigned>> found(team.size());
  {
    const ThreadBinding binding = team.bind_caller();
    std::latch all_have_begun(static_cast<ptrdiff_t>(team.size()));
    team.for_each(team.size(), [&](size_t member, size_t /*task*/) {
      found[member] = own_cpus();
      all_have_begun.arrive_and_wait();
    });
  }
  EXPECT_EQ(found, wanted);
  EXPECT_EQ(own_cpus(), all);
  EXPECT_EQ(read_topology().cores.size(), core_count) << "bound members must not narrow the next model's cores";
}

TEST(PlacedTeam, AMemberStealsOnItsOwnNodeFirst) {
  ThreadTeam team(ThreadPlacement{{{.node = 0}, {.node = 1}, {.node = 0}, {.node = 1}}});
  std::vector<pthread_t> others = threads_of_new(team);
  others.erase(others.begin());
  outlast_the_spinning();
  const Suspension suspension(others);
  Counts order;
  team.for_each(8, [&](size_t /*member*/, size_t task) { order.push_back(task); });
  EXPECT_EQ(order, (Counts{0, 1, 2, 3, 4, 5, 6, 7}));  // members 0 and 2, and then 1 and 3
}

}  // namespace
}  // namespace samovar
