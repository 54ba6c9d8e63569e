#include "service/engine_thread.h"

#include <gtest/gtest.h>

#include <atomic>

#include "engine/random_traffic.h"
#include "support/allocations.h"

namespace {

// Fault injection for all threads but the test's own: `good_allocations` succeed, and then `bad_allocations` fail.
std::atomic<int64_t> good_allocations = 0;
std::atomic<int64_t> bad_allocations = 0;
thread_local bool is_test_thread = false;

bool should_fail() { return !is_test_thread && good_allocations-- <= 0 && bad_allocations-- > 0; }

}  // namespace

namespace samovar {
namespace {

using Embeddings = std::vector<std::vector<float>>;

constexpr size_t kInputsOfJob = 2;

// Returns nothing if the job ran out of memory.
std::optional<Embeddings> await_embeddings(Job& job) {
  Embeddings embeddings(kInputsOfJob);
  try {
    for (size_t count = 0; count < kInputsOfJob;) {
      wait_for_any({job.wakeup().awaited()});
      for (const Delta& delta : job.take_deltas()) {
        if (delta.finish.value().outcome.lacked_memory) return {};
        embeddings[delta.choice] = delta.pooled;
        ++count;
      }
    }
  } catch (const std::bad_alloc&) {
    return {};
  }
  return embeddings;
}

std::vector<std::optional<Embeddings>> serve_two_tenants(int64_t good, int64_t bad) {
  const SchedulerOptions options = test::room(100, 4, 2);
  EngineThread engine({std::make_unique<test::FakeBackend>(options.limits),
                       {.scheduling = options, .vocabulary_size = test::kFakeVocabulary}},
                      10);
  good_allocations = good;
  bad_allocations = bad;
  engine.pre_encode({}, {test::text(5, 9)});
  std::vector<std::shared_ptr<Job>> jobs;
  for (const TenantId tenant : {TenantId{0}, TenantId{1}}) {
    const auto job = jobs.emplace_back(std::make_shared<Job>(tenant));
    for (unsigned i = 0; i < kInputsOfJob; ++i)
      job->add_input({.prompt = test::text(5, i), .owner = {tenant}}, Pooling::mean);
    engine.submit(job);
  }
  std::vector<std::optional<Embeddings>> results;
  for (const std::shared_ptr<Job>& job : jobs) {
    results.push_back(await_embeddings(*job));
    engine.cancel(job);
  }
  while (engine.status().load.running + engine.status().load.waiting > 0) std::this_thread::yield();
  bad_allocations = 0;
  return results;
}

TEST(EngineThread, WhereverAllocationsFailEachJobGetsItsResultOrIsToldSo) {
  is_test_thread = true;
  test::allocations.fails = should_fail;
  set_log_level(LogLevel::error);
  const auto expected = serve_two_tenants(0, 0);
  const int64_t allocation_count = -good_allocations;
  size_t failures = 0;
  for (int64_t good = 0; good < allocation_count; ++good) {
    const auto results = serve_two_tenants(good, good % 4 == 0 ? 100 : 1);
    for (size_t i = 0; i < results.size(); ++i) EXPECT_TRUE(!results[i] || results[i] == expected[i]) << good;
    failures += std::ranges::count_if(results, [](const auto& result) { return !result; });
  }
  EXPECT_GT(failures, 0);
}

}  // namespace
}  // namespace samovar
