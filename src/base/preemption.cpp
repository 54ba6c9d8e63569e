// Platform-specific: only some systems count context switches per thread.
#include "base/preemption.h"

#include <sys/resource.h>

#include <cstdint>
#include <ctime>
#include <utility>

namespace samovar {

#ifdef RUSAGE_THREAD
namespace {

constexpr std::chrono::milliseconds kSamplingInterval{2};      // a sample takes two system calls
constexpr std::chrono::microseconds kShortestPreemption{250};  // shorter gaps are routine kernel work

struct ThreadUsage {
  std::chrono::steady_clock::time_point time;
  std::chrono::nanoseconds cpu_time{};
  int64_t sleeps = -1;
  int64_t preemptions = 0;
};

ThreadUsage thread_usage_at(std::chrono::steady_clock::time_point time) {
  timespec cpu{};
  rusage usage{};
  if (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu) != 0 || getrusage(RUSAGE_THREAD, &usage) != 0) return {time};
  return {time, std::chrono::seconds(cpu.tv_sec) + std::chrono::nanoseconds(cpu.tv_nsec), usage.ru_nvcsw,
          usage.ru_nivcsw};
}

}  // namespace

std::chrono::nanoseconds take_preempted_time() {
  thread_local ThreadUsage last;
  const auto now = std::chrono::steady_clock::now();
  if (now - last.time < kSamplingInterval) return {};
  const ThreadUsage before = std::exchange(last, thread_usage_at(now));
  // If the thread slept or waited for I/O, the time off the CPU was not all due to preemption, so report none.
  if (last.sleeps != before.sleeps || last.preemptions == before.preemptions) return {};
  const std::chrono::nanoseconds lost = (last.time - before.time) - (last.cpu_time - before.cpu_time);
  return lost < kShortestPreemption ? std::chrono::nanoseconds() : lost;
}
#else
std::chrono::nanoseconds take_preempted_time() { return {}; }
#endif

}  // namespace samovar
