#include "service/line_limits.h"

namespace samovar {

std::string_view LineWatcher::take(std::string_view text) {
  if (has_ended_) return {};
  if (limits_.min_indent == 0 && !limits_.time) return text;
  const auto now = std::chrono::steady_clock::now();
  if (!start_) start_ = now;
  const bool is_late =
      limits_.time && std::chrono::duration_cast<std::chrono::milliseconds>(now - *start_) >= *limits_.time;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\n') {
      indent_ = 0;
      has_ended_ = is_late;
      if (has_ended_) return text.substr(0, i + 1);
    } else if (indent_ && (text[i] == ' ' || text[i] == '\t')) {
      ++*indent_;
    } else if (indent_ && text[i] != '\r') {
      has_ended_ = *indent_ < limits_.min_indent;
      if (has_ended_) return text.substr(0, i);
      indent_.reset();
    }
  }
  return text;
}

}  // namespace samovar
