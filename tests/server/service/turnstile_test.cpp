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

TEST(Turnstile, AWaiterHearsItsBellOrLeavesTheLine) {
  Turnstile turnstile(1);
  std::optional<Turnstile::Turn> first(std::in_place, turnstile, TenantId{0});
  const auto give_up = [](const Bell& /*bell*/) { throw std::runtime_error("The client has left."); };
  EXPECT_THROW(Turnstile::Turn(turnstile, TenantId{0}, give_up), std::runtime_error);
  std::vector<bool> rings;
  const Turnstile::Turn second(turnstile, TenantId{0}, [&](const Bell& bell) {
    rings.push_back(bell.is_ringing());
    first.reset();
    rings.push_back(bell.is_ringing());
  });
  EXPECT_EQ(rings, (std::vector{false, true}));
}

}  // namespace
}  // namespace samovar::server
