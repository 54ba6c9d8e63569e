// Checks on the errors that damaged model files raise.
#pragma once

#include <string>

#include "formats/model_bytes.h"
#include "support/files.h"

namespace samovar::test {

inline std::string error_of_opening(const std::filesystem::path& path) {
  return error_of([&] { Checkpoint::open(path); });
}

// Matches one line that names the cause and then the remedy.
inline testing::Matcher<std::string> explains(const std::string& cause, const std::string& remedy) {
  return testing::MatchesRegex("[^\n]*" + cause + "[^\n]*" + remedy + "[^\n]*");
}

}  // namespace samovar::test
