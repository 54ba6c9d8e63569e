#include "service/memory_budget.h"

#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <thread>
#include <vector>

#include "base/heap.h"

namespace samovar {
namespace {

constexpr TenantId kAnn{1};
constexpr TenantId kBob{2};
constexpr size_t kCapacity = 16 * kMiB;

void await_wakeup(const WakeEvent& wakeup) { wait_for_any({wakeup.awaited()}); }

class MemoryBudgetTest : public testing::Test {
 protected:
  // Makes reservations of this size until the budget refuses one.
  std::list<Reservation> take_all(TenantId tenant, size_t size) {
    std::list<Reservation> taken;
    while (taken.emplace_back(budget, tenant).try_reserve(size)) continue;
    return taken;
  }

  std::shared_ptr<MemoryBudget> budget = std::make_shared<MemoryBudget>(kCapacity);
};

TEST_F(MemoryBudgetTest, RefusesWhatCanNeverFitWithoutWaiting) {
  Reservation request(budget, kAnn);
  const auto must_not_wait = [](const WakeEvent& /*wakeup*/) { FAIL(); };
  request.await(budget->largest(), must_not_wait);
  EXPECT_THROW(request.await(budget->largest() + 1, must_not_wait), RequestError);
}

TEST_F(MemoryBudgetTest, LeavesRoomForAnotherTenantWhateverOneTakes) {
  std::list<Reservation> all = take_all(kAnn, kMiB);
  all.splice(all.end(), take_all(kAnn, 64 * kKiB));
  for (Reservation& request : all) {
    while (request.try_overdraw(request.bytes() + 64 * kKiB)) continue;
  }
  EXPECT_TRUE(Reservation(budget, kBob).try_reserve(kMiB));
}

TEST_F(MemoryBudgetTest, SmallRequestsOvertakeALargeOneButCannotStarveIt) {
  std::list<Reservation> earlier = take_all(kAnn, kMiB);
  Reservation large(budget, kAnn);
  large.await(budget->largest(), [&](const WakeEvent& wakeup) {
    std::list<Reservation> later = take_all(kAnn, 64 * kKiB);
    EXPECT_GT(later.size(), 1);
    for (; !earlier.empty(); earlier.pop_front()) later.splice(later.end(), take_all(kAnn, 64 * kKiB));
    EXPECT_TRUE(wakeup.is_set());
  });
  EXPECT_EQ(large.bytes(), budget->largest());
}

TEST_F(MemoryBudgetTest, TheTenantThatHoldsLessIsServedFirst) {
  std::list<Reservation> anns = take_all(kAnn, kMiB);
  Reservation bobs(budget, kBob);
  bobs.await(budget->largest(), [&](const WakeEvent& wakeup) {
    for (; !wakeup.is_set(); anns.pop_front()) EXPECT_FALSE(Reservation(budget, kAnn).try_reserve(kMiB));
  });
  EXPECT_GT(anns.size(), 1);
}

TEST_F(MemoryBudgetTest, AWaiterThatLeavesBlocksNoOtherRequest) {
  const std::list<Reservation> anns = take_all(kAnn, kMiB);
  Reservation large(budget, kBob);
  EXPECT_THROW(large.await(budget->largest(), [](const WakeEvent& /*wakeup*/) { throw Error("gone"); }), Error);
  EXPECT_TRUE(Reservation(budget, kBob).try_reserve(4 * kMiB));
}

TEST_F(MemoryBudgetTest, ConcurrentRequestsAllFinishWithinTheCapacity) {
  std::atomic<size_t> held = 0;
  std::vector<std::thread> clients;
  clients.reserve(12);
  for (size_t client = 0; client < 12; ++client) {
    clients.emplace_back([&, client] {
      std::mt19937 random(client);
      for (int i = 0; i < 100; ++i) {
        Reservation request(budget, id_at<TenantId>(client % 3));
        const size_t bytes = budget->largest() >> (random() % 6);
        request.await(bytes, await_wakeup);
        EXPECT_LE(held += bytes, kCapacity);
        std::this_thread::yield();
        held -= bytes;
      }
    });
  }
  for (std::thread& client : clients) client.join();
}

TEST(HeapLimitTest, CountsWhatIsHeldAndNotWhatWasFreed) {
  const HeapLimit heap([](size_t bytes) { return bytes <= kMiB; });
  for (int i = 0; i < 10; ++i) free_on_heap(allocate_on_heap(600 * kKiB));
  HeapLimit::claim(600 * kKiB);
  EXPECT_THROW(allocate_on_heap(600 * kKiB), HeapLimitReached);
  const HeapLimit none;
  free_on_heap(allocate_on_heap(2 * kMiB));
}

TEST(HeapLimitTest, StopsManySmallBlocksToo) {
  std::vector<void*> blocks;
  const HeapLimit heap([](size_t bytes) { return bytes <= kMiB; });
  const auto allocate_two_mebibytes = [&] {
    while (blocks.size() < 2 * kMiB / 64) blocks.push_back(allocate_on_heap(64));
  };
  EXPECT_THROW(allocate_two_mebibytes(), HeapLimitReached);
  for (void* block : blocks) free_on_heap(block);
}

}  // namespace
}  // namespace samovar
