#include "backends/cpu/panels.h"

#include <cstring>

namespace samovar {

PanelLayout::PanelLayout(const Weight& matrix, size_t panel_rows)
    : panel_rows_(panel_rows),
      block_count_(matrix.columns / format_of(matrix.type).weights),
      block_bytes_(format_of(matrix.type).bytes),
      half_comes_first_(block_bytes_ % 4 != 0 && matrix.type != BlockType::q6_k) {}

// Calls copy(offset in the row, offset in the panel, size).
template <class Copy>
void PanelLayout::for_each_piece(size_t row, Copy copy) const {
  const PanelLayout self = *this;  // the copied bytes could alias the members, as far as the compiler knows
  const size_t word_bytes = self.block_bytes_ / 4 * 4;
  const size_t first_word = self.half_comes_first_ ? 2 : 0;
  for (size_t block = 0; block < self.block_count_ * self.block_bytes_; block += self.block_bytes_) {
    for (size_t word = 0; word < word_bytes; word += 4) {
      copy(block + first_word + word, (block + word) * self.panel_rows_ + row * 4, 4);
    }
    if (word_bytes == self.block_bytes_) continue;
    copy(block + (self.half_comes_first_ ? 0 : word_bytes), (block + word_bytes) * self.panel_rows_ + row * 2, 2);
  }
}

void PanelLayout::pack(std::span<const std::byte> blocks, size_t row, std::byte* panel) const {
  for_each_piece(
      row, [=](size_t in_row, size_t in_panel, size_t size) { std::memcpy(panel + in_panel, &blocks[in_row], size); });
}

void PanelLayout::unpack(const std::byte* panel, size_t row, std::span<std::byte> blocks) const {
  for_each_piece(
      row, [=](size_t in_row, size_t in_panel, size_t size) { std::memcpy(&blocks[in_row], panel + in_panel, size); });
}

}  // namespace samovar
