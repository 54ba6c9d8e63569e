// What a chat template can and cannot render. The traits are found by probing, that is by rendering sample
// conversations, so no template is special-cased by name.
#pragma once

#include "text/chat/chat_template.h"
#include "text/chat/efforts.h"
#include "text/reply/syntax.h"

namespace samovar {

// The listing is the part of a prompt in which the template describes the tools. This says how it takes them as input.
struct ToolListing {
  // A list of {"type": "function", "function": F}, a list of F, or the JSON text of that. F has a name, a description
  // and parameters.
  enum class Shape { wrapped, bare, text };

  std::string name = "tools";         // of the template's variable
  bool is_in_system_message = false;  // `name` is a field of the system message instead
  Shape shape = Shape::wrapped;
};

struct TemplateTraits {
  ReplySyntax syntax{&reasoning_syntaxes().front(), &call_syntaxes().front()};
  bool reasons = false;  // the template's source has the reasoning markers
  EffortScale efforts;
  bool reads_effort = false;
  bool can_preserve_reasoning = false;  // in turns before the user's last message
  bool reads_date = false;

  bool has_system = true;
  bool has_late_system = true;            // a later system message is rendered in its place
  bool has_system_before_results = true;  // if false, it is rendered only while the user's message is last
  bool has_developer = false;
  bool needs_user = false;
  bool needs_alternation = false;
  bool needs_tool_list = false;    // the template fails without a list, even an empty one
  bool needs_parts = false;        // content must be a list of typed parts, even if it is only text
  bool reasoning_as_part = false;  // reasoning is read from a `thinking` part of the content

  // What the template is expected to write for a part of the type `image`. The model says so, not a probe. If it is
  // empty, the template gets no such parts.
  std::string picture_placeholder;

  ToolListing listing;
  bool shows_tools = false;
  bool shows_calls = false;    // calls and their results, in a syntax that samovar can parse
  bool shows_results = false;  // with or without the calls
  bool knows_syntax = false;   // the template shows calls, or its listing explains their syntax
  bool has_parallel_calls = true;
  bool has_text_beside_calls = true;  // if false, such text may still be rendered as reasoning
  bool drops_text_beside_calls = false;
  bool arguments_as_text = false;  // a call's arguments must be JSON text, and not an object
  bool needs_short_ids = false;    // call ids must have 9 characters

  static TemplateTraits of(const ChatTemplate& chat_template);
};

}  // namespace samovar
