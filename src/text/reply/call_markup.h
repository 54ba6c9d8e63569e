// The markers of a tool-call syntax, split into single tags and words. The parser matches these one by one, because
// models vary the white space between them, leave some out and repeat others.
#pragma once

#include <string_view>
#include <vector>

#include "text/reply/cursor.h"
#include "text/reply/syntax.h"

namespace samovar {

constexpr std::string_view kFence = "```";

// A summary of consecutive closing markers.
struct Closers {
  size_t count = 0;
  bool closes_value = false;
  bool closes_call = false;
  bool has_innermost = false;  // the call's innermost closer, such as </function>
  bool has_outermost = false;  // the call's outermost closer, such as </tool_call>
  // A value is closed after the call was, and then the call is closed again or another key opens.
  bool continues_after_close = false;
};

struct CallMarkup {
  explicit CallMarkup(const ReplySyntax& reply);

  Closers take_closers(Cursor& in, size_t most = SIZE_MAX) const;
  static std::string_view take_name(Cursor& in);

  const CallSyntax* syntax;
  std::vector<std::string_view> openers;       // before the name
  std::vector<std::string_view> header;        // between the name and the arguments
  std::vector<std::string_view> call_closers;  // innermost first
  std::vector<std::string_view> all_closers;   // also those of keys, values, reasoning and the turn
  std::string_view value_close;                // set if values have no escapes, and so may contain any marker
  std::string_view key_open;                   // these three are set only if arguments have tags
  std::string_view key_close;
  std::string_view value_open;
};

}  // namespace samovar
