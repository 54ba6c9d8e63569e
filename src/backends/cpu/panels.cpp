#include "backends/cpu/panels.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"

namespace samovar {
namespace {

using FourWords = uint32_t __attribute__((vector_size(16)));

// Transposes 4 x 4 words: word i of all four rows goes to `to + i * stride`.
inline void transpose(const FourRows& rows, size_t offset, std::byte* to, size_t stride) {
  const auto read = [&](size_t row) {
    FourWords words;
    std::memcpy(&words, rows[row] + offset, sizeof words);
    return words;
  };
  const auto low = [](FourWords a, FourWords b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
  const auto high = [](FourWords a, FourWords b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
  const auto write_two = [&](size_t place, FourWords even_rows, FourWords odd_rows) {
    const FourWords first = low(even_rows, odd_rows);
    const FourWords second = high(even_rows, odd_rows);
    std::memcpy(to + place * stride, &first, sizeof first);
    std::memcpy(to + (place + 1) * stride, &second, sizeof second);
  };
  const std::array words{read(0), read(1), read(2), read(3)};
  write_two(0, low(words[0], words[2]), low(words[1], words[3]));
  write_two(2, high(words[0], words[2]), high(words[1], words[3]));
}

template <size_t kSize>
inline void copy_side_by_side(const FourRows& rows, size_t offset, std::byte* to) {
#pragma GCC unroll 4
  for (size_t row = 0; row < rows.size(); ++row) std::memcpy(to + row * kSize, rows[row] + offset, kSize);
}

}  // namespace

PanelLayout::PanelLayout(const Weight& matrix, const Kernels& kernels)
    : strip_rows_(kernels.strip_rows),
      strip_count_(kernels.panel_rows / kernels.strip_rows),
      row_bytes_(matrix.row_bytes()),
      block_bytes_(format_of(matrix.type).bytes),
      tail_bytes_(block_bytes_ % 4) {
  const bool tail_comes_last = has_scale_last(matrix.type);
  first_word_ = tail_comes_last ? 0 : tail_bytes_;
  tail_ = tail_comes_last ? block_bytes_ - tail_bytes_ : 0;
}

template <size_t kTail>
void PanelLayout::pack_with_tail(FourRows blocks, std::byte* strip, size_t lane) const {
  const PanelLayout self = *this;  // copied, so that the compiler knows that no store aliases it
  const size_t word_bytes = self.block_bytes_ - kTail;
  for (size_t block = 0; block < self.row_bytes_; block += self.block_bytes_) {
    const auto place = [&](size_t offset) { return strip + (block + offset) * self.strip_rows_; };
    // Prefetches the next four rows, which usually follow these. A row is too short for the hardware prefetcher.
    const uintptr_t next_rows = reinterpret_cast<uintptr_t>(blocks.back()) + self.row_bytes_ + blocks.size() * block;
    for (size_t at = 0; word_bytes >= sizeof(FourWords) && at < blocks.size() * self.block_bytes_; at += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const void*>(next_rows + at));  // NOLINT(performance-no-int-to-ptr)
    }
    size_t word = 0;
    for (; word + sizeof(FourWords) <= word_bytes; word += sizeof(FourWords)) {
      transpose(blocks, block + self.first_word_ + word, place(word) + 4 * lane, 4 * self.strip_rows_);
    }
    for (; word < word_bytes; word += 4) {
      copy_side_by_side<4>(blocks, block + self.first_word_ + word, place(word) + 4 * lane);
    }
    copy_side_by_side<kTail>(blocks, block + self.tail_, place(word_bytes) + kTail * lane);
  }
}

void PanelLayout::pack(const FourRows& blocks, size_t first_row, Panel panel) const {
  std::byte* strip = panel.first_strip + first_row / strip_rows_ * panel.strip_stride;
  const size_t lane = first_row % strip_rows_;
  if (tail_bytes_ == 0) {
    pack_with_tail<0>(blocks, strip, lane);
  } else if (tail_bytes_ == 1) {
    pack_with_tail<1>(blocks, strip, lane);
  } else {
    pack_with_tail<2>(blocks, strip, lane);
  }
}

void PanelLayout::unpack(Panel panel, size_t row, std::span<std::byte> blocks) const {
  const std::byte* strip = panel.first_strip + row / strip_rows_ * panel.strip_stride;
  const size_t lane = row % strip_rows_;
  const size_t word_bytes = block_bytes_ - tail_bytes_;
  for (size_t block = 0; block < row_bytes_; block += block_bytes_) {
    for (size_t word = 0; word < word_bytes; word += 4) {
      std::memcpy(&blocks[block + first_word_ + word], strip + (block + word) * strip_rows_ + 4 * lane, 4);
    }
    std::copy_n(strip + (block + word_bytes) * strip_rows_ + tail_bytes_ * lane, tail_bytes_, &blocks[block + tail_]);
  }
}

void PanelPacker::pack(const Weight& matrix, size_t index, Panel panel) {
  const PanelLayout layout(matrix, *kernels_);
  for (size_t first = 0; first < kernels_->panel_rows; first += readers_.size()) {
    FourRows blocks;
    for (size_t i = 0; i < blocks.size(); ++i) {
      blocks[i] =
          readers_[i].blocks(matrix, std::min(index * kernels_->panel_rows + first + i, matrix.rows - 1)).data();
    }
    layout.pack(blocks, first, panel);
  }
}

}  // namespace samovar
