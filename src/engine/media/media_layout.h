// Where a sequence's pictures lie. A picture has one span, or several with text between them, as when it is tiled.
#pragma once

#include <span>
#include <vector>

#include "cache/cache_text.h"
#include "engine/media/media_input.h"

namespace samovar {

class MediaLayout {
 public:
  MediaLayout() = default;
  // Gives the prompt's media tokens to the inputs, in order. Throws unless each gets as many as it has rows.
  MediaLayout(std::span<const TokenId> prompt, std::span<const MediaInput> inputs);

  std::span<const MediaSpan> spans() const { return spans_; }
  std::span<const MediaStart> starts() const { return starts_; }

  // The first span that reaches past `slot`, or null; and the first such span whose rows are not set.
  const MediaSpan* next_span(size_t slot) const;
  const MediaSpan* next_span_without_rows(size_t slot) const;
  size_t input_of(const MediaSpan& span) const { return sources_[&span - spans_.data()].input; }
  void set_rows(size_t input, const float* rows, size_t width);  // null takes them away

  // For a context shift. whole_pictures() widens a range of slots until it cuts no picture, and erase() takes such a
  // range out.
  struct Range {
    size_t first;
    size_t end;
  };
  Range whole_pictures(Range slots) const;
  void erase(Range slots);

 private:
  struct Source {
    size_t input;
    size_t first_row;
  };

  Range spans_in(size_t first, size_t end) const;
  void set_lags();

  std::vector<MediaSpan> spans_;
  std::vector<Source> sources_;     // of each span
  std::vector<MediaStart> starts_;  // of each picture
};

// The prompt as the caches know it. Throws as MediaLayout does.
CacheText cache_text_of(std::span<const TokenId> prompt, std::span<const MediaInput> inputs);

}  // namespace samovar
