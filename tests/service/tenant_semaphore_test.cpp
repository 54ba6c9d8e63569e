#include "service/tenant_semaphore.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace samovar {
namespace {

TEST(TenantSemaphore, LetsFewOfATenantWorkAtOnceAndKeepsNoOtherTenantWaiting) {
  TenantSemaphore semaphore(2);
  const TenantSemaphore::Permit first(semaphore, TenantId{0});
  const TenantSemaphore::Permit second(semaphore, TenantId{0});
  std::atomic<size_t> working = 0;
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 50; ++i) {
        const TenantSemaphore::Permit permit(semaphore, TenantId{1});
        EXPECT_LE(++working, 2);
        std::this_thread::yield();
        --working;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(TenantSemaphore, AWaiterIsWokenOrLeavesTheQueue) {
  TenantSemaphore semaphore(1);
  std::optional<TenantSemaphore::Permit> first(std::in_place, semaphore, TenantId{0});
  const auto give_up = [](const WakeEvent& /*wakeup*/) { throw std::runtime_error("The client has left."); };
  EXPECT_THROW(TenantSemaphore::Permit(semaphore, TenantId{0}, give_up), std::runtime_error);
  std::vector<bool> was_set;
  const TenantSemaphore::Permit second(semaphore, TenantId{0}, [&](const WakeEvent& wakeup) {
    was_set.push_back(wakeup.is_set());
    first.reset();
    was_set.push_back(wakeup.is_set());
  });
  EXPECT_EQ(was_set, (std::vector{false, true}));
}

}  // namespace
}  // namespace samovar
