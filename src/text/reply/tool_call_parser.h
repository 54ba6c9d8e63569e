// The tool-call parser: parses one call, or one list of calls, from a model's text, in any CallSyntax. It repairs a
// mistake that leaves only one possible meaning, and never returns an argument that may have been cut short or may have
// swallowed another. ReplyScanner calls it at each marker that could begin a call.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/reply/call_markup.h"
#include "text/reply/tools.h"

namespace samovar {

// What precedes the call, in the same stretch of reasoning or answer.
struct CallContext {
  bool in_reasoning = false;
  bool follows_prose = false;
  bool is_within_line = false;          // text precedes the call on its line
  bool follows_markup = false;          // earlier markup was left as text, so closing markers may belong to it
  bool follows_malformed_call = false;  // an earlier malformed call may be quoting this one
  bool follows_raw_call = false;        // an earlier call has values without escapes
};

struct CallText {
  // Whether more text may come, the model ended the text, or something else did, such as the token limit.
  enum class End { open, by_model, cut_off };

  std::string_view text;  // begins at a marker
  End end;
  CallContext context;
};

struct ParsedCalls {
  enum class Outcome {
    incomplete,  // more text is needed to decide
    calls,
    prose,          // ordinary text
    malformed,      // a call that cannot be parsed, or is ambiguous
    stray_markers,  // nothing but markers, up to the end of the text
    // Closes a value that is not open, so an earlier call's closing markers may have been part of that call's value.
    unmatched_close,
  };

  Outcome outcome = Outcome::incomplete;
  size_t size = 0;              // the bytes of text that the outcome covers
  std::vector<ToolCall> calls;  // without ids
  // The values have no escapes, so the calls count only if no unmatched_close follows.
  bool has_raw_values = false;
  // A value or a call was not closed, so the calls count only if the model itself ends the reply.
  bool has_guessed_end = false;
  // The calls may be examples, so they count only if the model ends the reply with no prose after them.
  bool must_be_last = false;
};

// Once the outcome is not `incomplete`, more text would not change it.
ParsedCalls parse_tool_calls(const CallText& text, const CallMarkup& markup, std::span<const Tool> tools);

}  // namespace samovar
