// Weight packing: the layout that the matmul kernels read. It lets each vector lane own one row of the matrix (one
// output), so that no sum crosses lanes.
//
//   strip  As many consecutive rows as a vector has lanes (Kernels::strip_rows), with all their columns.
//   panel  Consecutive strips, and the unit of a matmul task: 32 rows (Kernels::panel_rows). That is 4 strips of 8 rows
//          with AVX2, and 2 of 16 with AVX-512. Arm and the portable kernels have 4 strips of 4 rows.
//
// A strip is [block of columns][32-bit word of the block][row]: word 0 of every row, then word 1, and so on, so that
// one vector load gets the same word of all rows. If a block's size is not a multiple of 4, the one or two bytes left
// over are its tail: a scale, or the only weight of a 16-bit or 8-bit float. The tails follow the block's words, as
// [row]. A panel therefore has exactly the file's bits, in another order.
//
// A matrix is [strip of the panel][panel]: the first strips of all panels, then the second strips, and so on. A thread
// that works through panels then reads several sequential streams at once. That is faster than one stream, even with
// software prefetching, because the hardware prefetcher runs only a limited distance ahead in each.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "backends/cpu/kernels/kernels.h"
#include "plan/weight.h"

namespace samovar {

using FourRows = std::array<const std::byte*, 4>;

// Converts between a matrix's rows, as the file stores them, and a panel.
class PanelLayout {
 public:
  PanelLayout(const Weight& matrix, const Kernels& kernels);

  size_t strip_bytes() const { return strip_rows_ * row_bytes_; }
  size_t strip_count() const { return strip_count_; }

  // pack() takes four rows at a time. `first_row` and `row` are relative to the panel.
  void pack(const FourRows& blocks, size_t first_row, Panel panel) const;
  void unpack(Panel panel, size_t row, std::span<std::byte> blocks) const;

 private:
  template <size_t kTail>
  void pack_with_tail(FourRows blocks, std::byte* strip, size_t lane) const;

  size_t strip_rows_;
  size_t strip_count_;
  size_t row_bytes_;
  size_t block_bytes_;
  size_t tail_bytes_;
  size_t first_word_;  // the offset of the words in a block of the file
  size_t tail_;        // the offset of the tail, likewise
};

// Packs panels from the checkpoint. It holds buffers, so use one for each thread.
class PanelPacker {
 public:
  PanelPacker(const Kernels& kernels, size_t max_columns) : kernels_(&kernels) {
    readers_.fill(WeightReader(max_columns));
  }

  // Packs panel `index` of the matrix. The last panel is padded with copies of the last row.
  void pack(const Weight& matrix, size_t index, Panel panel);

 private:
  const Kernels* kernels_;
  std::array<WeightReader, 4> readers_{WeightReader(), WeightReader(), WeightReader(), WeightReader()};
};

}  // namespace samovar
