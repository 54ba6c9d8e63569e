// A cursor over a template's tokens, shared by the statement and expression parsers. Reading past the end keeps
// returning the end token.
#pragma once

#include <algorithm>
#include <span>

#include "text/jinja/lexer.h"
#include "text/jinja/value.h"

namespace samovar::jinja {

class TokenStream {
 public:
  explicit TokenStream(std::span<const Token> tokens) : tokens_(tokens) {}

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }
  const Token& next();
  uint32_t line() const { return peek().line; }

  // `word` matches a name, a symbol or a tag's delimiter, and never a string literal or text with the same content.
  // at() only looks, take() consumes the token if it matches, and expect() throws if it does not.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool at(Token::Type type) const { return peek().type == type; }
  bool take(std::string_view word);
  void expect(std::string_view word);
  Value expect_name();

  [[noreturn]] void fail_expected(std::string_view expected) const;

 private:
  std::span<const Token> tokens_;
  size_t position_ = 0;
};

}  // namespace samovar::jinja
