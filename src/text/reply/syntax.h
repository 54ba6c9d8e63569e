// How the model families mark reasoning and tool calls, as tables. The parser, the grammar and the prompt all work from
// these tables, so a new family needs a new row, not a parser of its own.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/notation.h"

namespace samovar {

// A reply is: open REASONING close after_close, and then answer_open ANSWER, or calls.
struct ReasoningSyntax {
  std::string_view open;
  std::string_view close;
  std::string_view after_close;
  std::string_view answer_open;
  std::vector<std::string_view> ignored;  // markers to drop; if there are any, reasoning may come at any point
};

// Calls are: group_open CALL (separator CALL)* group_close.
// A call is: open NAME arguments_open ARGUMENTS close, or with an envelope: open {"name": NAME, KEY: ARGUMENTS} close.
struct CallSyntax {
  std::string_view name;
  std::vector<std::string_view> triggers;  // a call is under way when one of these has been written
  // What a call may begin with when the model leaves out the trigger. These also occur in prose, so they are weaker
  // evidence of a call.
  std::vector<std::string_view> weak_triggers;
  std::string_view group_open;
  std::string_view open;
  std::string_view envelope_key;
  std::string_view after_name;  // an optional marker after the name, with text that is skipped
  std::string_view arguments_open;
  Notation notation;
  std::string_view close;
  std::string_view separator;
  std::string_view group_close;
  std::string_view turn_end;    // what the model writes to hand over to the tools, unless it is an end token
  std::string_view in_history;  // how templates begin a call to `tool_name`, if not as the model does

  std::string before_arguments(const std::string& tool) const;
  std::string after_arguments() const;
  std::string write(const std::string& tool, const Json& arguments) const;  // one call, without the group's markers
};

struct ReplySyntax {
  const ReasoningSyntax* reasoning;
  const CallSyntax* calls;

  // Whether a control token of this name is part of a marker.
  bool uses(std::string_view token) const;
};

// The first entry of each table is the most common syntax, and the default for templates that show none.
std::span<const ReasoningSyntax> reasoning_syntaxes();
std::span<const CallSyntax> call_syntaxes();

}  // namespace samovar
