#include "engine/media/media_layout.h"

#include <algorithm>

#include "base/error.h"
#include "cache/disk/secret.h"

namespace samovar {

MediaLayout::MediaLayout(std::span<const TokenId> prompt, std::span<const MediaInput> inputs) {
  auto next = prompt.begin();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const MediaInput& input = inputs[index];
    for (size_t row = 0; row < input.row_count; row += spans_.back().count) {
      const auto first = std::find_if(next, prompt.end(), is_media_token);
      const auto left = static_cast<ptrdiff_t>(input.row_count - row);
      next = std::find_if_not(first, first + std::min(left, prompt.end() - first), is_media_token);
      if (next == first || (input.grid_columns > 0 && next - first < left))
        fail("The prompt holds only a part of its picture {}. Send whole pictures.", index + 1);
      spans_.push_back(
          {static_cast<size_t>(first - prompt.begin()), static_cast<size_t>(next - first), input.grid_columns});
      sources_.push_back({index, row});
      if (row == 0) starts_.push_back({spans_.back().first_slot, disk::digest_of(input.digest)});
    }
  }
  if (const auto stray = std::find_if(next, prompt.end(), is_media_token); stray != prompt.end())
    fail("The prompt holds token {}, which is neither one of the model's nor a picture's.", static_cast<int>(*stray));
  set_lags();
}

void MediaLayout::set_lags() {
  size_t lag = 0;
  for (MediaSpan& span : spans_) {
    span.lag = lag;
    lag = span.lag_after();
  }
}

// The indices of the spans that overlap the slots.
MediaLayout::Range MediaLayout::spans_in(size_t first, size_t end) const {
  const auto from = std::ranges::upper_bound(spans_, first, {}, &MediaSpan::end_slot);
  const auto to = std::ranges::lower_bound(from, spans_.end(), end, {}, &MediaSpan::first_slot);
  return {static_cast<size_t>(from - spans_.begin()), static_cast<size_t>(to - spans_.begin())};
}

const MediaSpan* MediaLayout::next_span(size_t slot) const {
  const size_t index = spans_in(slot, SIZE_MAX).first;
  return index < spans_.size() ? &spans_[index] : nullptr;
}

const MediaSpan* MediaLayout::next_span_without_rows(size_t slot) const {
  const std::span later = spans().subspan(spans_in(slot, SIZE_MAX).first);
  const auto found = std::ranges::find(later, nullptr, &MediaSpan::rows);
  return found == later.end() ? nullptr : &*found;
}

void MediaLayout::set_rows(size_t input, const float* rows, size_t width) {
  const auto first = std::ranges::lower_bound(sources_, input, {}, &Source::input);
  for (auto source = first; source != sources_.end() && source->input == input; ++source)
    spans_[source - sources_.begin()].rows = rows == nullptr ? nullptr : rows + source->first_row * width;
}

MediaLayout::Range MediaLayout::whole_pictures(Range slots) const {
  for (size_t first = 0, end = 0; first < spans_.size(); first = end) {
    while (end < spans_.size() && sources_[end].input == sources_[first].input) ++end;
    const Range picture{spans_[first].first_slot, spans_[end - 1].end_slot()};
    if (picture.first < slots.end && slots.first < picture.end)
      slots = {std::min(slots.first, picture.first), std::max(slots.end, picture.end)};
  }
  return slots;
}

void MediaLayout::erase(Range slots) {
  const Range range = spans_in(slots.first, slots.end);
  for (size_t i = range.end; i < spans_.size(); ++i) spans_[i].first_slot -= slots.end - slots.first;
  const auto first = static_cast<ptrdiff_t>(range.first);
  const auto end = static_cast<ptrdiff_t>(range.end);
  spans_.erase(spans_.begin() + first, spans_.begin() + end);
  sources_.erase(sources_.begin() + first, sources_.begin() + end);
  set_lags();
  std::erase_if(starts_, [&](const MediaStart& start) { return slots.first <= start.slot && start.slot < slots.end; });
  for (MediaStart& start : starts_) {
    if (start.slot >= slots.end) start.slot -= slots.end - slots.first;
  }
}

CacheText cache_text_of(std::span<const TokenId> prompt, std::span<const MediaInput> inputs) {
  return CacheText::copy_of({prompt, MediaLayout(prompt, inputs).starts()});
}

}  // namespace samovar
