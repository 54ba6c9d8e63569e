// A lenient parser for JSON as models write it: perhaps unfinished, or with a trailing comma, raw newlines in strings,
// bare keys, single quotes, or Python's True, False and None. For tool calls it also does JSON repair: it accepts
// defects such as a missing comma or bracket, and reports which it found.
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
  Json value;   // as much as could be parsed
  size_t size;  // the bytes consumed, if the value is complete
};

// Parses one value at the start of `text`, without repairs: a value that needs one is `broken`. A number or word that
// reaches the end of the text counts as cut off.
LooseJson read_loose_json(std::string_view text);

struct JsonRepairOptions {
  std::string_view quote;                  // a marker that may also quote strings, which then have no escapes
  std::span<const std::string_view> ends;  // markers that close whatever is still open
  std::string_view next_call;              // the marker that would begin another call
  bool is_object = false;                  // the value is an object, whichever bracket opens it
  bool text_end_closes = false;            // the model itself ended the text
  size_t outer_brackets = 0;               // the brackets around the arguments; the text's end may close only these
};

struct JsonDefects {
  bool any = false;                   // some repair was made
  bool key_repeats = false;           // a key repeats with a different value
  bool lacks_bracket = false;         // a closing bracket is missing at the end
  bool lacks_quote = false;           // a string's closing quote is missing where the call ends
  bool wrong_bracket = false;         // a closing bracket is of the wrong kind
  bool wrong_bracket_within = false;  // and more members follow it
};

struct RepairedJson {
  Reading reading;
  // Fractions too are stored as digits (see text/long_integer.h), so that write_json loses none.
  Json value;
  JsonDefects defects;
};

// Parses one value, with repairs. Leaves the cursor after the value, or where parsing failed.
RepairedJson read_repaired_json(Cursor& in, const JsonRepairOptions& options = {});

}  // namespace samovar
