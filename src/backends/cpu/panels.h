// How matrices lie in memory: as panels of a few consecutive rows, so that a vector lane can own a row.
//
// A panel is its rows' blocks, column by column. The rows' blocks for the same columns are interleaved in 32-bit
// words: first word 0 of every row, then word 1, and so on. A block with 16 bits to spare keeps its f16 (or its one
// weight) out of that, and these halves follow the words. So a panel has exactly the file's bits.
#pragma once

#include <cstddef>
#include <span>

#include "plan/weight.h"

namespace samovar {

class PanelLayout {
 public:
  PanelLayout(const Weight& matrix, size_t panel_rows);

  size_t panel_bytes() const { return panel_rows_ * block_count_ * block_bytes_; }

  // `row` counts within the panel.
  void pack(std::span<const std::byte> blocks, size_t row, std::byte* panel) const;
  void unpack(const std::byte* panel, size_t row, std::span<std::byte> blocks) const;

 private:
  template <class Copy>
  void for_each_piece(size_t row, Copy copy) const;

  size_t panel_rows_;
  size_t block_count_;
  size_t block_bytes_;
  bool half_comes_first_;  // in the file's block
};

}  // namespace samovar
