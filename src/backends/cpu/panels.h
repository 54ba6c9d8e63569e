// How matrices lie in memory: as panels of a few consecutive rows, so that a vector lane can own a row.
//
// A panel is a few strips, each of one vector's worth of rows. A strip is its rows' blocks, column by column. The
// rows' blocks for the same columns are interleaved in 32-bit words: first word 0 of every row, then word 1, and so on.
// A block with a byte or two to spare keeps its scale (or its one weight) out of that, and these rests follow the
// words. So a panel has exactly the file's bits.
//
// The first strips of all panels come first, then the second strips, and so on. A thread that works through panels
// then reads several streams at once. That is faster than one, however well prefetched: the processor's own prefetcher
// runs only so far ahead in each.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "backends/cpu/kernels/kernels.h"
#include "plan/weight.h"

namespace samovar {

using FourRows = std::array<const std::byte*, 4>;

class PanelLayout {
 public:
  PanelLayout(const Weight& matrix, const Kernels& kernels);

  size_t strip_bytes() const { return strip_rows_ * row_bytes_; }
  size_t strip_count() const { return strip_count_; }

  // Rows count within the panel.
  void pack(const FourRows& blocks, size_t first_row, Panel panel) const;
  void unpack(Panel panel, size_t row, std::span<std::byte> blocks) const;

 private:
  template <size_t kRest>
  void pack_with_rest(FourRows blocks, std::byte* strip, size_t lane) const;

  size_t strip_rows_;
  size_t strip_count_;
  size_t row_bytes_;
  size_t block_bytes_;
  size_t rest_bytes_;
  size_t first_word_;  // these two are offsets in the file's block
  size_t rest_;
};

// Packs panels from the checkpoint. It holds buffers, so use one for each thread.
class PanelPacker {
 public:
  PanelPacker(const Kernels& kernels, size_t most_columns) : kernels_(&kernels) {
    readers_.fill(WeightReader(most_columns));
  }

  // Beyond the matrix's end, its last row is repeated.
  void pack(const Weight& matrix, size_t index, Panel panel);

 private:
  const Kernels* kernels_;
  std::array<WeightReader, 4> readers_{WeightReader(), WeightReader(), WeightReader(), WeightReader()};
};

}  // namespace samovar
