// Ends a code completion at a line: the first that is indented too little, or the first to end after a given time.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace samovar {

struct LineLimits {
  size_t least_indent = 0;                        // in spaces or tabs, of each line but the first that is not blank
  std::optional<std::chrono::milliseconds> time;  // from the first text
};

class LineWatcher {
 public:
  explicit LineWatcher(LineLimits limits) : limits_(limits) {}

  // Takes the next text, and returns the part of it that lies within the limits.
  std::string_view take(std::string_view text);

  bool has_ended() const { return has_ended_; }

 private:
  LineLimits limits_;
  std::optional<std::chrono::steady_clock::time_point> start_;
  std::optional<size_t> indent_;  // of a new line that is blank so far
  bool has_ended_ = false;
};

}  // namespace samovar
