// Files for tests: a scratch folder, the shared data, and checks on the errors that bad files raise.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/error.h"
#include "support/scratch_folder.h"

namespace samovar::test {

inline std::filesystem::path shared_data() { return std::filesystem::path(SAMOVAR_SOURCE_DIR) / "../shared/data"; }

// A base for tests that read shared_data(). Without it they are skipped, but in CI they fail.
class SharedDataTest : public testing::Test {
 protected:
  void SetUp() override {
    if (std::filesystem::exists(shared_data())) return;
    const char* ci = std::getenv("CI");
    ASSERT_FALSE(ci != nullptr && std::string_view(ci) == "true") << shared_data() << " is missing";
    GTEST_SKIP() << shared_data() << " is missing";
  }
};

// The text of the Error that `action` throws, or "no error".
template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace samovar::test
