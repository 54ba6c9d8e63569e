#include "text/reply/reply_grammar.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/regex.h"
#include "text/grammar/schema_check.h"

namespace samovar {
namespace {

RuleId add_format(Grammar& grammar, const AnswerFormat& format) {
  if (format.kind == AnswerFormat::Kind::gbnf) return add_gbnf(grammar, format.source.get<std::string>());
  if (format.kind == AnswerFormat::Kind::regex) return add_regex(grammar, format.source.get<std::string>());
  check_schema(format.source, format.strict ? SchemaCheck::all_keywords : SchemaCheck::types);
  Loosened loosened;
  const RuleId rule = add_json_schema(grammar, format.source, loosened);
  if (loosened.empty()) return rule;
  if (format.strict) {
    fail("The schema's use of {} cannot be enforced. Remove that, or do not ask for a strict format.",
         fmt::join(loosened, ", "));
  }
  grammar.note_loosened(loosened);
  log_info("A response's schema is enforced without its {}.", fmt::join(loosened, ", "));
  return rule;
}

// A schema that is unsatisfiable or too large must not keep the model from calling its tool. So the schema is compiled
// into a trial grammar first, and if that fails, the tool takes any object.
RuleId add_tool_arguments(Grammar& grammar, const Tool& tool, const Notation& notation, Loosened& loosened) {
  Grammar trial;
  trial.set_build_budget(grammar.build_budget());
  try {
    trial.finish(add_arguments(trial, tool.parameters, notation, loosened));
  } catch (const Error&) {
    grammar.set_build_budget(trial.build_budget());
    loosened.insert("*");
    return add_arguments(grammar, Json::object(), notation, loosened);
  }
  return add_arguments(grammar, tool.parameters, notation, loosened);
}

RuleId add_calls(Grammar& grammar, const ReplyRules& rules) {
  const CallSyntax& syntax = *rules.syntax.calls;
  std::vector<RuleId> calls;
  Loosened loosened;
  for (const Tool& tool : rules.tools) {
    if (!rules.choice.names.empty() && std::ranges::count(rules.choice.names, tool.name) == 0) continue;
    calls.push_back(grammar.sequence({grammar.text(syntax.before_arguments(tool.name)),
                                      add_tool_arguments(grammar, tool, syntax.notation, loosened),
                                      grammar.text(syntax.after_arguments())}));
  }
  grammar.note_loosened(loosened);
  if (!loosened.empty()) log_info("A tool's schema is enforced without {}.", fmt::join(loosened, ", "));
  const RuleId call = grammar.choice(std::move(calls));
  const RuleId further = grammar.repeat(grammar.sequence({grammar.text(syntax.separator), call}),
                                        {0, rules.choice.parallel ? kUnbounded : 0});
  return grammar.sequence({grammar.text(syntax.group_open), call, further, grammar.text(syntax.group_close)});
}

RuleId add_reasoning(Grammar& grammar, const ReplyRules& rules) {
  const ReasoningSyntax& syntax = *rules.syntax.reasoning;
  if (rules.reasoning == ReplyRules::Reasoning::none) return grammar.text("");
  // Free text may begin with white space anyway. A separate gap before it could hide a trigger that begins with a
  // space.
  const bool text_is_free = !rules.format && rules.choice.kind != ToolChoice::Kind::required;
  const RuleId gap = add_regex(grammar, text_is_free ? "" : R"([ \n]{0,2})");
  const RuleId rest = grammar.sequence({grammar.free_text({std::string(syntax.close)}), grammar.text(syntax.close),
                                        grammar.text(syntax.after_close), gap});
  if (rules.reasoning == ReplyRules::Reasoning::open) return rest;
  return grammar.optional(grammar.sequence({grammar.text(syntax.open), rest}));
}

RuleId add_answer(Grammar& grammar, const ReplyRules& rules) {
  const bool may_call = !rules.tools.empty() && rules.choice.kind != ToolChoice::Kind::none;
  const auto calls = [&] { return may_call ? add_calls(grammar, rules) : grammar.choice({}); };
  if (rules.choice.kind == ToolChoice::Kind::required) return calls();
  if (rules.format) {
    // The format uses the grammar's build budget before the tools do, because a strict format cannot be loosened.
    const RuleId open = grammar.text(rules.opens_answer ? rules.syntax.reasoning->answer_open : "");
    return grammar.choice({grammar.sequence({open, add_format(grammar, *rules.format)}), calls()});
  }
  const std::vector<std::string_view>& triggers = rules.syntax.calls->triggers;
  return grammar.sequence({grammar.free_text({triggers.begin(), triggers.end()}), grammar.optional(calls())});
}

}  // namespace

std::shared_ptr<const Grammar> reply_grammar(const ReplyRules& rules) {
  const bool constrains_calls = rules.choice.kind != ToolChoice::Kind::automatic || !rules.choice.names.empty() ||
                                std::ranges::any_of(rules.tools, &Tool::strict);
  if (!rules.format && (rules.tools.empty() || !constrains_calls)) return nullptr;
  auto grammar = std::make_shared<Grammar>();
  const RuleId answer = add_answer(*grammar, rules);
  grammar->finish(grammar->sequence({add_reasoning(*grammar, rules), answer}));
  return grammar;
}

std::shared_ptr<const Grammar> answer_grammar(const AnswerFormat& format) {
  auto grammar = std::make_shared<Grammar>();
  grammar->finish(add_format(*grammar, format));
  return grammar;
}

}  // namespace samovar
