#include "text/jinja/parser.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/expression_parser.h"

namespace samovar::jinja {
namespace {

class Parser {
 public:
  explicit Parser(std::span<const Token> tokens) : tokens_(tokens), read_(tokens_) {}

  Program run() && {
    try {
      while (!tokens_.at(Token::Type::end)) program_.body.push_back(statement());
    } catch (const Error& error) {
      fail("line {}: {}", tokens_.line(), error.what());
    }
    return std::move(program_);
  }

 private:
  Statement statement() {
    if (tokens_.at(Token::Type::text)) {
      Expression text = read_.make(Form::literal);
      text.value = Value::string(tokens_.next().text);
      return {Output{std::move(text)}};
    }
    if (tokens_.take("{{")) {
      Output output{read_.expressions()};
      tokens_.expect("}}");
      return {std::move(output)};
    }
    tokens_.expect("{%");
    Statement result = tag();
    tokens_.expect("%}");
    return result;
  }

  // Each of these readers stops before the %} of its last tag.
  Statement tag() {
    if (tokens_.take("if")) return {if_tag()};
    if (tokens_.take("for")) return {for_tag()};
    if (tokens_.take("set")) return {set_tag()};
    if (tokens_.take("with")) return {with_tag()};
    if (tokens_.take("macro")) return {macro_tag()};
    if (tokens_.take("call")) return {call_tag()};
    if (tokens_.take("filter")) return {Output{block("endfilter", /*filtered=*/true)}};
    if (tokens_.take("generation")) return {Output{block("endgeneration", /*filtered=*/false)}};
    if (tokens_.take("print")) return {Output{read_.expression()}};
    if (tokens_.at("break") || tokens_.at("continue")) {
      if (!in_loop_) fail("{} is outside a loop", quote(tokens_.peek().text));
      return {tokens_.next().text == "break" ? Flow::leave_loop : Flow::next_item};
    }
    const std::string& name = tokens_.peek().text;
    const bool continues_a_block = name.starts_with("end") || name == "else" || name == "elif";
    if (continues_a_block) fail("{} does not belong to the innermost open block", quote(name));
    if (tokens_.at(Token::Type::name)) fail("the tag {} is not supported", quote(name));
    tokens_.fail_expected("the name of a tag");
  }

  // Closes the current tag and reads up to the name of one of `ends`, the last of which closes the block.
  Body body_before(std::initializer_list<std::string_view> ends) {
    const Nesting nesting(depth_, kDeepestSyntax, "blocks");
    const uint32_t first_line = tokens_.line();
    tokens_.take(":");
    tokens_.expect("%}");
    Body body;
    while (!tokens_.at("{%") || std::ranges::none_of(ends, [&](std::string_view end) { return tokens_.at(end, 1); })) {
      if (tokens_.at(Token::Type::end)) fail("the block from line {} has no '{}'", first_line, *std::rbegin(ends));
      body.push_back(statement());
    }
    tokens_.next();
    return body;
  }

  Body body_through(std::string_view end) {
    Body body = body_before({end});
    tokens_.expect(end);
    return body;
  }

  // What is left of a block whose first part ended at `else` or at `end`.
  Body else_through(std::string_view end) { return tokens_.next().text == "else" ? body_through(end) : Body(); }

  If if_tag() {
    If result;
    do {
      Expression condition = read_.expressions_before_if();
      result.branches.push_back({std::move(condition), body_before({"elif", "else", "endif"})});
    } while (tokens_.take("elif"));
    result.otherwise = else_through("endif");
    return result;
  }

  For for_tag() {
    For result{.target = read_.targets()};
    tokens_.expect("in");
    result.source = read_.expressions_before_if();
    if (tokens_.take("if")) result.condition = read_.expression();
    result.recursive = tokens_.take("recursive");
    const bool in_outer_loop = std::exchange(in_loop_, true);
    result.body = body_before({"else", "endfor"});
    in_loop_ = in_outer_loop && !result.recursive;
    result.otherwise = else_through("endfor");
    in_loop_ = in_outer_loop;
    return result;
  }

  Assignment set_tag() {
    Expression target = read_.targets();
    return {std::move(target), tokens_.take("=") ? read_.expressions() : block("endset", tokens_.take("|"))};
  }

  With with_tag() {
    With result;
    while (!tokens_.at("%}")) {
      if (!result.assignments.empty()) tokens_.expect(",");
      Expression target = read_.targets();
      tokens_.expect("=");
      result.assignments.push_back({std::move(target), read_.expression()});
    }
    result.body = body_through("endwith");
    return result;
  }

  Assignment macro_tag() {
    Assignment result{read_.make(Form::variable), read_.make(Form::macro)};
    Routine& routine = new_routine(result.value);
    routine.name = result.target.value = tokens_.expect_name();
    read_parameters(routine);
    read_body(routine, "endmacro");
    return result;
  }

  // The body becomes a macro, which the call gets as its argument `caller`.
  Output call_tag() {
    Expression macro = read_.make(Form::macro);
    Routine& routine = new_routine(macro);
    if (tokens_.at("(")) read_parameters(routine);
    Expression call = read_.expression();
    if (call.form != Form::call) fail("'call' needs a call of a macro");
    Expression argument = read_.make(Form::named, std::move(macro));
    routine.name = argument.value = Value::string("caller");
    add_operand(call, std::move(argument));
    read_body(routine, "endcall");
    return {std::move(call)};
  }

  Expression block(std::string_view end, bool filtered) {
    Expression result = read_.make(Form::block);
    Routine& routine = new_routine(result);
    if (filtered) result = read_.filters(std::move(result));
    read_body(routine, end);
    return result;
  }

  Routine& new_routine(Expression& user) {
    Routine& routine = program_.routines.emplace_back();
    user.routine = &routine;
    return routine;
  }

  void read_parameters(Routine& routine) {
    tokens_.expect("(");
    while (!tokens_.take(")")) {
      if (!routine.parameters.empty()) tokens_.expect(",");
      routine.parameters.push_back({.name = tokens_.expect_name()});
      if (tokens_.take("=")) routine.parameters.back().fallback = read_.expression();
    }
  }

  void read_body(Routine& routine, std::string_view end) {
    const size_t varargs_before = read_.varargs_mentions;
    const size_t kwargs_before = read_.kwargs_mentions;
    const bool was_in_loop = std::exchange(in_loop_, false);
    routine.body = body_through(end);
    in_loop_ = was_in_loop;
    routine.takes_varargs = read_.varargs_mentions > varargs_before;
    routine.takes_kwargs = read_.kwargs_mentions > kwargs_before;
  }

  TokenStream tokens_;
  ExpressionParser read_;
  Program program_;
  size_t depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Program parse(std::span<const Token> tokens) { return Parser(tokens).run(); }

}  // namespace samovar::jinja
