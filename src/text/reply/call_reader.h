// Reads one tool call, or one list of them, from a model's text.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/reply/loose_json.h"
#include "text/reply/syntax.h"
#include "text/reply/tools.h"

namespace samovar {

struct CallText {
  std::string_view text;     // from the trigger on
  std::string_view trigger;  // that it starts with
  bool is_whole;             // no more will come
};

struct ReadCalls {
  Reading reading;
  std::vector<ToolCall> calls;  // without ids
  size_t size = 0;
};

// Once the result is complete or broken, more text does not change it.
ReadCalls read_calls(CallText text, const CallSyntax& syntax, std::span<const Tool> tools);

// Complete only if the whole text is calls. A whole text is never cut off, but broken.
ReadCalls read_final_calls(CallText text, const CallSyntax& syntax, std::span<const Tool> tools);

}  // namespace samovar
