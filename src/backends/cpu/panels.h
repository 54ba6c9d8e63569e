// How matrices lie in memory: as panels of a few consecutive rows, so that a vector lane can own a row.
//
// A panel is a few strips, each of one vector's worth of rows. A strip is its rows' blocks, column by column. The
// rows' blocks for the same columns are interleaved in 32-bit words: first word 0 of every row, then word 1, and so on.
// A block with 16 bits to spare keeps its f16 (or its one weight) out of that, and these halves follow the words. So a
// panel has exactly the file's bits.
//
// The first strips of all panels come first, then the second strips, and so on. A thread that works through panels
// then reads several streams at once. That is faster than one, however well prefetched: the processor's own prefetcher
// runs only so far ahead in each.
#pragma once

#include <cstddef>
#include <span>

#include "backends/cpu/kernels/kernels.h"
#include "plan/weight.h"

namespace samovar {

class PanelLayout {
 public:
  PanelLayout(const Weight& matrix, const Kernels& kernels);

  size_t strip_bytes() const { return strip_rows_ * block_count_ * block_bytes_; }
  size_t strip_count() const { return strip_count_; }

  // `row` counts within the panel.
  void pack(std::span<const std::byte> blocks, size_t row, Panel panel) const;
  void unpack(Panel panel, size_t row, std::span<std::byte> blocks) const;

 private:
  template <class Copy>
  void for_each_piece(Panel panel, size_t row, Copy copy) const;

  size_t strip_rows_;
  size_t strip_count_;
  size_t block_count_;
  size_t block_bytes_;
  bool half_comes_first_;  // in the file's block
};

}  // namespace samovar
