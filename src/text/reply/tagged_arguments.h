// Parses tool-call arguments that are written between tags, as in Qwen XML and GLM. A value has no escapes, so a tag
// inside it may be part of the value, or may show that the value's closing tag is missing. If both readings are
// possible, the arguments are ambiguous.
#pragma once

#include "text/reply/call_markup.h"
#include "text/reply/declared_tool.h"

namespace samovar {

struct TaggedArguments {
  Json values = Json::object();  // to be written with write_json: numbers may be stored as digits
  Closers closers;               // after the last value
  bool is_cut_off = false;       // the text ends inside a value
  bool is_ambiguous = false;
  bool has_unclosed_value = false;
};

// Consumes the text through the call's closing tags, even if the call is ambiguous.
TaggedArguments read_tagged_arguments(Cursor& in, const CallMarkup& markup, const DeclaredTool& tool);

}  // namespace samovar
