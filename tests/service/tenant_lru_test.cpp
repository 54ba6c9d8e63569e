#include "service/tenant_lru.h"

#include <gtest/gtest.h>

namespace samovar::test {
namespace {

TEST(TenantLru, TenantsShareOneLimitAndAFloodEvictsOnlyItsOwn) {
  constexpr size_t kLimit = 100'000;
  const std::string text(1000, 't');
  TenantLru lru(kLimit);
  lru.put(TenantId{0}, "quiet", "old");
  lru.put(TenantId{0}, "quiet", "new");
  for (size_t i = 0; i < 3000; ++i) {
    lru.put(id_at<TenantId>(1 + i / 1000), std::to_string(i), text);
    EXPECT_TRUE(lru.find(TenantId{1}, "0")) << "what is used stays";
  }
  EXPECT_EQ(lru.find(TenantId{0}, "quiet"), "new");
  EXPECT_FALSE(lru.find(TenantId{1}, "quiet"));
  for (size_t tenant = 1; tenant <= 3; ++tenant) {
    size_t bytes = 0;
    for (size_t i = 0; i < 3000; ++i) bytes += lru.find(id_at<TenantId>(tenant), std::to_string(i)).value_or("").size();
    EXPECT_GT(bytes, kLimit / 4);
    EXPECT_LT(bytes, kLimit / 3);
  }
}

}  // namespace
}  // namespace samovar::test
