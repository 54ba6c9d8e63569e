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

namespace samovar::test {

// A fresh folder that goes away with the object.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "samovar-test-XXXXXX";
    ensure(mkdtemp(name.data()) != nullptr, "tests can make a folder");
    path_ = name;
  }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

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
