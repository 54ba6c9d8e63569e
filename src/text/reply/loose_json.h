// Reads JSON as models write it: perhaps unfinished, or with a trailing comma, raw line ends in strings, bare keys,
// single quotes, or Python's True, False and None.
#pragma once

#include <string_view>

#include "text/json.h"

namespace samovar {

enum class Reading { complete, cut_off, broken };

struct LooseJson {
  Reading reading;
  Json value;   // as much as could be read
  size_t size;  // of its text, if it is complete
};

// Reads one value from the start of `text`. Strings may also stand between two of `quote`, without escapes.
// A number or word that ends with the text counts as cut off.
LooseJson read_loose_json(std::string_view text, std::string_view quote = {});

}  // namespace samovar
