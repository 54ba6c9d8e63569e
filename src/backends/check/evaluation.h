// Evaluating one prompt on a back end in different ways, all of which must give the same logits.
#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "backends/check/random_media.h"
#include "base/sizes.h"
#include "plan/backend.h"

namespace samovar {

struct Batching {
  std::vector<size_t> chunks{SIZE_MAX};  // prefill chunk sizes, used in rotation
  size_t neighbours = 0;                 // other sequences in each step
  size_t first_output = 0;
};

// Back end limits that suffice for `length` tokens in any Batching with up to two neighbours.
inline BackendLimits limits_for(size_t length) {
  return {.rows = length + 16,
          .outputs = length + 16,
          .context = length,
          .pages = 3 * divide_up(length, kPageTokens),
          .states = 3,
          .draft_rows = 8};
}

inline std::vector<std::byte> exported(Backend& backend, Group group, size_t slot_count, PageId page = {}) {
  std::vector<std::byte> bytes(backend.page_bytes(group), std::byte{0xAB});
  if (!bytes.empty()) backend.export_page(group, page, slot_count, bytes);
  return bytes;
}

// The logits of all tokens from `first_output` on, one row after another. Pages are scattered over the pool.
//
// A chunk that would end inside a span that sees itself runs on to the span's end. The next chunk still begins inside
// the span, as a run does after a cache hit.
inline std::vector<float> evaluate(Backend& backend, std::span<const TokenId> tokens, const Batching& batching = {},
                                   const RandomMedia& media = {}) {
  const size_t page_count = divide_up(tokens.size(), kPageTokens);
  std::vector<PageId> pages;
  for (size_t i = 0; i < 3 * page_count; ++i) pages.push_back(id_at<PageId>(i));
  std::ranges::shuffle(pages, std::mt19937(batching.chunks.front() + batching.neighbours));
  const std::vector<TokenId> other(tokens.rbegin(), tokens.rend());
  const std::vector<MediaSpan> other_media = media.single_rows(other.size());

  std::vector<float> result;
  std::vector<size_t> others_done(batching.neighbours);
  for (size_t done = 0, step = 0; done < tokens.size(); ++step) {
    const size_t count = std::min(batching.chunks[step % batching.chunks.size()], tokens.size() - done);
    const size_t outputs = std::min(count, done + count - std::min(done + count, batching.first_output));
    const size_t excess = media.run_end_from(done + count) - (done + count);
    std::vector<Run> runs{{.tokens = tokens.subspan(done, count + excess),
                           .first_slot = done,
                           .page_table = std::span(pages).first(page_count),
                           .output_count = outputs + excess,
                           .media = media.spans()}};
    for (size_t i = 0; i < batching.neighbours; ++i) {
      if (others_done[i] == other.size()) others_done[i] = 0;
      const size_t size = std::min(1 + 6 * i, other.size() - others_done[i]);
      const Run run{.tokens = std::span(other).subspan(others_done[i], size),
                    .first_slot = others_done[i],
                    .page_table = std::span(pages).subspan((i + 1) * page_count, page_count),
                    .output_count = 1,
                    .state = id_at<PageId>(i + 1),
                    .media = other_media};
      runs.insert(i == 0 ? runs.begin() : runs.end(), run);
      others_done[i] += size;
    }
    backend.submit({.runs = runs});
    const Logits logits = backend.wait();
    for (size_t i = 0; i < outputs; ++i)
      std::ranges::copy(logits[i + (batching.neighbours > 0 ? 1 : 0)], std::back_inserter(result));
    done += count;
  }
  return result;
}

}  // namespace samovar
