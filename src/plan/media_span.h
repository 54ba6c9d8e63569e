// How a picture stands in a sequence. An encoder turns it into rows, which take the place of token embeddings: one row
// for each slot. Such a slot has no token of the model's. Its place in the list of tokens holds the media token, which
// is the same for all pictures.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "base/ids.h"

namespace samovar {

constexpr TokenId kMediaToken{-2};
constexpr bool is_media_token(TokenId token) { return token == kMediaToken; }

// A place for RoPE, indexed by Axis. The three numbers are equal, except in a grid of rows.
enum class Axis : uint8_t { time, line, column };
using Position = std::array<size_t, 3>;

// Consecutive slots that hold rows of one picture.
struct MediaSpan {
  size_t first_slot = 0;
  size_t count = 0;
  // If not 0, the rows are a grid of this many columns, line after line (M-RoPE, and 2-D RoPE in a tower). They share
  // the first row's time, and the text goes on after the largest line or column.
  size_t grid_columns = 0;
  size_t lag = 0;               // slot - position at the first row: what earlier grids have saved
  const float* rows = nullptr;  // [count][Plan::media_width]; may be null unless the step evaluates one of them

  size_t end_slot() const { return first_slot + count; }
  size_t lag_after() const {
    return grid_columns == 0 ? lag : lag + count - std::max(grid_columns, count / grid_columns);
  }
};

}  // namespace samovar
