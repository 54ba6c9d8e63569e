#include "backends/cpu/panels.h"

#include <cstring>

namespace samovar {

PanelLayout::PanelLayout(const Weight& matrix, const Kernels& kernels)
    : strip_rows_(kernels.strip_rows),
      strip_count_(kernels.panel_rows / kernels.strip_rows),
      block_count_(matrix.columns / format_of(matrix.type).weights),
      block_bytes_(format_of(matrix.type).bytes),
      half_comes_first_(block_bytes_ % 4 != 0 && matrix.type != BlockType::q6_k) {}

// Calls copy(offset in the row, place in the panel, size).
template <class Copy>
void PanelLayout::for_each_piece(Panel panel, size_t row, Copy copy) const {
  const PanelLayout self = *this;  // the copied bytes could alias the members, as far as the compiler knows
  std::byte* strip = panel.first_strip + row / self.strip_rows_ * panel.strip_stride;
  const size_t lane = row % self.strip_rows_;
  const size_t word_bytes = self.block_bytes_ / 4 * 4;
  const size_t first_word = self.half_comes_first_ ? 2 : 0;
  for (size_t block = 0; block < self.block_count_ * self.block_bytes_; block += self.block_bytes_) {
    for (size_t word = 0; word < word_bytes; word += 4) {
      copy(block + first_word + word, strip + (block + word) * self.strip_rows_ + lane * 4, 4);
    }
    if (word_bytes == self.block_bytes_) continue;
    const size_t half = block + (self.half_comes_first_ ? 0 : word_bytes);
    copy(half, strip + (block + word_bytes) * self.strip_rows_ + lane * 2, 2);
  }
}

void PanelLayout::pack(std::span<const std::byte> blocks, size_t row, Panel panel) const {
  for_each_piece(panel, row,
                 [=](size_t in_row, std::byte* at, size_t size) { std::memcpy(at, &blocks[in_row], size); });
}

void PanelLayout::unpack(Panel panel, size_t row, std::span<std::byte> blocks) const {
  for_each_piece(panel, row,
                 [=](size_t in_row, std::byte* at, size_t size) { std::memcpy(&blocks[in_row], at, size); });
}

}  // namespace samovar
