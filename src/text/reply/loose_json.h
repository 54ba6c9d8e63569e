// Reads JSON as models write it: perhaps unfinished, or with a trailing comma, raw line ends in strings, bare keys,
// single quotes, or Python's True, False and None. In a reply it also mends slips, and says which.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "text/json.h"
#include "text/reply/cursor.h"

namespace samovar {

enum class Reading { complete, cut_off, broken };

struct LooseJson {
  Reading reading;
  Json value;   // as much as could be read
  size_t size;  // of its text, if it is complete
};

// Reads one value from the start of `text`, which is broken if it has a slip.
// A number or word that ends with the text counts as cut off.
LooseJson read_loose_json(std::string_view text);

struct JsonSetting {
  std::string_view quote;                  // strings may also stand between two of these, without escapes
  std::span<const std::string_view> ends;  // markers that close whatever is still open
  std::string_view next_call;              // the marker that would begin another call
  bool is_object = false;                  // whichever bracket opens it
  bool text_end_closes = false;            // the model itself ended the text
  size_t outer_brackets = 0;               // around the arguments. The text's end may close only these.
};

struct JsonSlips {
  bool any = false;
  bool key_repeats = false;    // with another value
  bool lacks_bracket = false;  // at the end
  bool lacks_quote = false;    // where the call ends
  bool wrong_bracket = false;
  bool wrong_bracket_within = false;  // with more members after it
};

struct MendedJson {
  Reading reading;
  Json value;  // fractions too are held as text/long_integer.h describes, so that write_json loses no digit
  JsonSlips slips;
};

// Leaves the cursor after the value, or where it turned out broken.
MendedJson read_mended_json(Cursor& in, const JsonSetting& setting = {});

}  // namespace samovar
