#include "text/jinja/parser.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/expression_parser.h"

namespace samovar::jinja {
namespace {

class Parser {
 public:
  explicit Parser(std::span<const Token> tokens) : tokens_(tokens), expression_parser_(tokens_) {}

  Program run() && {
    try {
      while (!tokens_.at(Token::Type::end)) program_.body.push_back(parse_statement());
    } catch (const Error& error) {
      fail("line {}: {}", tokens_.line(), error.what());
    }
    return std::move(program_);
  }

 private:
  Statement parse_statement() {
    if (tokens_.at(Token::Type::text)) {
      Expression text = expression_parser_.make(ExpressionKind::literal);
      text.value = Value::string(tokens_.next().text);
      return {Output{std::move(text)}};
    }
    if (tokens_.take("{{")) {
      Output output{expression_parser_.parse_tuple()};
      tokens_.expect("}}");
      return {std::move(output)};
    }
    tokens_.expect("{%");
    Statement result = parse_tag();
    tokens_.expect("%}");
    return result;
  }

  // Parses the statement after a {%. This and each parse_* function that it calls stop before the statement's last %}.
  Statement parse_tag() {
    if (tokens_.take("if")) return {parse_if()};
    if (tokens_.take("for")) return {parse_for()};
    if (tokens_.take("set")) return {parse_set()};
    if (tokens_.take("with")) return {parse_with()};
    if (tokens_.take("macro")) return {parse_macro()};
    if (tokens_.take("call")) return {parse_call_block()};
    if (tokens_.take("filter")) return {Output{parse_block("endfilter", /*filtered=*/true)}};
    if (tokens_.take("generation")) return {Output{parse_block("endgeneration", /*filtered=*/false)}};
    if (tokens_.take("print")) return {Output{expression_parser_.parse_expression()}};
    if (tokens_.at("break") || tokens_.at("continue")) {
      if (!in_loop_) fail("{} is outside a loop", quote(tokens_.peek().text));
      return {tokens_.next().text == "break" ? ControlFlow::break_loop : ControlFlow::continue_loop};
    }
    const std::string& name = tokens_.peek().text;
    const bool continues_a_block = name.starts_with("end") || name == "else" || name == "elif";
    if (continues_a_block) fail("{} does not belong to the innermost open block", quote(name));
    if (tokens_.at(Token::Type::name)) fail("the tag {} is not supported", quote(name));
    tokens_.fail_expected("the name of a tag");
  }

  // Consumes the current tag's %}, then parses statements up to a tag that is one of `ends`, and stops at that tag's
  // name. The last of `ends` must be the block's end tag, which errors name.
  Body parse_body_until(std::initializer_list<std::string_view> ends) {
    const DepthGuard guard(depth_, kDeepestSyntax, "blocks");
    const uint32_t first_line = tokens_.line();
    tokens_.take(":");
    tokens_.expect("%}");
    Body body;
    while (!tokens_.at("{%") || std::ranges::none_of(ends, [&](std::string_view end) { return tokens_.at(end, 1); })) {
      if (tokens_.at(Token::Type::end)) fail("the block from line {} has no '{}'", first_line, *std::rbegin(ends));
      body.push_back(parse_statement());
    }
    tokens_.next();
    return body;
  }

  Body parse_body_and_end(std::string_view end) {
    Body body = parse_body_until({end});
    tokens_.expect(end);
    return body;
  }

  // At `else` or `end`: parses the else branch, if there is one, and consumes `end`.
  Body parse_else_and_end(std::string_view end) {
    return tokens_.next().text == "else" ? parse_body_and_end(end) : Body();
  }

  If parse_if() {
    If result;
    do {
      Expression condition = expression_parser_.parse_tuple_before_if();
      result.branches.push_back({std::move(condition), parse_body_until({"elif", "else", "endif"})});
    } while (tokens_.take("elif"));
    result.else_body = parse_else_and_end("endif");
    return result;
  }

  For parse_for() {
    For result{.target = expression_parser_.parse_targets()};
    tokens_.expect("in");
    result.iterable = expression_parser_.parse_tuple_before_if();
    if (tokens_.take("if")) result.condition = expression_parser_.parse_expression();
    result.recursive = tokens_.take("recursive");
    const bool in_outer_loop = std::exchange(in_loop_, true);
    result.body = parse_body_until({"else", "endfor"});
    in_loop_ = in_outer_loop && !result.recursive;
    result.else_body = parse_else_and_end("endfor");
    in_loop_ = in_outer_loop;
    return result;
  }

  Assignment parse_set() {
    Expression target = expression_parser_.parse_targets();
    return {std::move(target),
            tokens_.take("=") ? expression_parser_.parse_tuple() : parse_block("endset", tokens_.take("|"))};
  }

  With parse_with() {
    With result;
    while (!tokens_.at("%}")) {
      if (!result.assignments.empty()) tokens_.expect(",");
      Expression target = expression_parser_.parse_targets();
      tokens_.expect("=");
      result.assignments.push_back({std::move(target), expression_parser_.parse_expression()});
    }
    result.body = parse_body_and_end("endwith");
    return result;
  }

  Assignment parse_macro() {
    Assignment result{expression_parser_.make(ExpressionKind::variable),
                      expression_parser_.make(ExpressionKind::macro)};
    MacroDef& macro_def = new_macro_def(result.value);
    macro_def.name = tokens_.expect_name();
    result.target.value = macro_def.name;
    parse_parameters(macro_def);
    parse_macro_body(macro_def, "endmacro");
    return result;
  }

  // The body of {% call %} becomes an anonymous macro, which is passed to the call as the keyword argument `caller`.
  Output parse_call_block() {
    Expression macro = expression_parser_.make(ExpressionKind::macro);
    MacroDef& macro_def = new_macro_def(macro);
    if (tokens_.at("(")) parse_parameters(macro_def);
    Expression call = expression_parser_.parse_expression();
    if (call.kind != ExpressionKind::call) fail("'call' needs a call of a macro");
    Expression argument = expression_parser_.make(ExpressionKind::keyword_argument, std::move(macro));
    macro_def.name = Value::string("caller");
    argument.value = macro_def.name;
    add_operand(call, std::move(argument));
    parse_macro_body(macro_def, "endcall");
    return {std::move(call)};
  }

  // Parses a body up to the tag `end`, as an expression whose value is the body's output. If `filtered`, a filter chain
  // comes first, and is applied to that output.
  Expression parse_block(std::string_view end, bool filtered) {
    Expression result = expression_parser_.make(ExpressionKind::block);
    MacroDef& macro_def = new_macro_def(result);
    if (filtered) result = expression_parser_.parse_filters(std::move(result));
    parse_macro_body(macro_def, end);
    return result;
  }

  MacroDef& new_macro_def(Expression& user) {
    MacroDef& macro_def = program_.macro_defs.emplace_back();
    user.macro_def = &macro_def;
    return macro_def;
  }

  void parse_parameters(MacroDef& macro_def) {
    tokens_.expect("(");
    while (!tokens_.take(")")) {
      if (!macro_def.parameters.empty()) tokens_.expect(",");
      macro_def.parameters.push_back({.name = tokens_.expect_name()});
      if (tokens_.take("=")) macro_def.parameters.back().default_value = expression_parser_.parse_expression();
    }
  }

  void parse_macro_body(MacroDef& macro_def, std::string_view end) {
    const size_t varargs_before = expression_parser_.varargs_mentions;
    const size_t kwargs_before = expression_parser_.kwargs_mentions;
    const bool was_in_loop = std::exchange(in_loop_, false);
    macro_def.body = parse_body_and_end(end);
    in_loop_ = was_in_loop;
    macro_def.takes_varargs = expression_parser_.varargs_mentions > varargs_before;
    macro_def.takes_kwargs = expression_parser_.kwargs_mentions > kwargs_before;
  }

  TokenStream tokens_;
  ExpressionParser expression_parser_;
  Program program_;
  size_t depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Program parse(std::span<const Token> tokens) { return Parser(tokens).run(); }

}  // namespace samovar::jinja
