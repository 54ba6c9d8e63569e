// Builds the grammar that constrains a whole reply: free reasoning, if any, and then an answer in the requested format,
// or tool calls.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "text/grammar/grammar.h"
#include "text/reply/syntax.h"
#include "text/reply/tools.h"

namespace samovar {

struct AnswerFormat {
  enum class Kind { json_schema, gbnf, regex };

  Kind kind = Kind::json_schema;
  Json source;          // the schema, or the text of the grammar or pattern
  bool strict = false;  // a schema that cannot be enforced in full is refused, not loosened
};

struct ReplyRules {
  // Whether the reply has no reasoning, may open some, or starts inside reasoning that the prompt has opened.
  enum class Reasoning { none, optional, open };

  ReplySyntax syntax;
  Reasoning reasoning = Reasoning::none;
  bool opens_answer = true;  // false if the prompt has already opened the answer
  std::span<const Tool> tools;
  ToolChoice choice;
  std::optional<AnswerFormat> format;
};

// Both throw for a format that is malformed, or that is strict and cannot be enforced in full. Grammar::loosened()
// lists the keywords of the format and the tools that are not enforced. reply_grammar() returns null if the reply needs
// no constraint.
std::shared_ptr<const Grammar> reply_grammar(const ReplyRules& rules);
std::shared_ptr<const Grammar> answer_grammar(const AnswerFormat& format);

}  // namespace samovar
