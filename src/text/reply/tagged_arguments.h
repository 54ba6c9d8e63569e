// Reads arguments that stand between tags, as in Qwen XML and GLM. A value has no escapes, so a tag within it may be
// part of it, or show that its own closing tag is missing. Where both could be, the arguments count as ambiguous.
#pragma once

#include "text/reply/call_markup.h"
#include "text/reply/declared_tool.h"

namespace samovar {

struct TaggedArguments {
  Json values = Json::object();  // for write_json
  Closers closers;               // after the last value
  bool is_cut_off = false;       // within a value
  bool is_ambiguous = false;
  bool has_unclosed_value = false;
};

// Reads up to the end of the call's closing tags, even of an ambiguous call.
TaggedArguments read_tagged_arguments(Cursor& in, const CallMarkup& markup, const DeclaredTool& tool);

}  // namespace samovar
