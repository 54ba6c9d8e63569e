#include "text/jinja/token_stream.h"

#include "base/error.h"

namespace samovar::jinja {

const Token& TokenStream::next() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool TokenStream::at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return token.type != Token::Type::string && token.type != Token::Type::text && token.text == word;
}

bool TokenStream::take(std::string_view word) {
  const bool found = at(word);
  if (found) next();
  return found;
}

void TokenStream::expect(std::string_view word) {
  if (!take(word)) fail_expected(quote(word));
}

Value TokenStream::expect_name() {
  if (!at(Token::Type::name)) fail_expected("a name");
  return Value::string(next().text);
}

void TokenStream::fail_expected(std::string_view expected) const {
  fail("expected {}, but found {}", expected, at(Token::Type::end) ? "the end of the template" : quote(peek().text));
}

}  // namespace samovar::jinja
