// Ends a code completion at a line boundary: before the first line that is indented too little, or after the first line
// that ends past a time limit.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace samovar {

struct LineLimits {
  size_t min_indent = 0;                          // in spaces or tabs; the first line and blank lines are exempt
  std::optional<std::chrono::milliseconds> time;  // counted from the first generated text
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
  std::optional<size_t> indent_;  // of the current line, while it has only white space
  bool has_ended_ = false;
};

}  // namespace samovar
