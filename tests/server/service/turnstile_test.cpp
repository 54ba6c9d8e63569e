#include "server/service/turnstile.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace samovar::server {
namespace {

TEST(Turnstile, LetsFewOfATenantWorkAtOnceAndKeepsNoOtherTenantWaiting) {
  Turnstile turnstile(2);
  const Turnstile::Turn first(turnstile, TenantId{0});
  const Turnstile::Turn second(turnstile, TenantId{0});
  std::atomic<size_t> working = 0;
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 50; ++i) {
        const Turnstile::Turn turn(turnstile, TenantId{1});
        EXPECT_LE(++working, 2);
        std::this_thread::yield();
        --working;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace samovar::server
