#include "service/stop_filter.h"

#include <algorithm>
#include <utility>

namespace samovar {

StopFilter::StopFilter(std::vector<std::string> stop_texts) : stop_texts_(std::move(stop_texts)) {
  std::erase(stop_texts_, "");
}

std::string StopFilter::push(std::string_view bytes) {
  if (stopped()) return {};
  const size_t searched = held_.size();  // no stop text lies wholly within this part
  held_ += characters_.push(bytes);
  size_t stop = std::string::npos;
  for (const std::string& text : stop_texts_) {
    const size_t at = held_.find(text, searched - std::min(searched, text.size() - 1));
    if (at >= stop) continue;
    stop = at;
    stop_text_ = text;
  }
  if (stopped()) return std::exchange(held_, {}).substr(0, stop);
  size_t safe = 0;
  const auto may_begin_here = [&](const std::string& text) {
    return text.starts_with(std::string_view(held_).substr(safe));
  };
  while (safe < held_.size() && std::ranges::none_of(stop_texts_, may_begin_here)) ++safe;
  std::string shown = held_.substr(0, safe);
  held_.erase(0, safe);
  return shown;
}

std::string StopFilter::finish() { return stopped() ? std::string() : std::exchange(held_, {}) + characters_.finish(); }

}  // namespace samovar
