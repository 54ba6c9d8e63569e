// tokenizer_driver PATH: answers each line of standard input with one line. Bytes are written as x and hex digits.
//
//   full BYTES                 the ids, with special tokens added and parsed
//   plain BYTES                the ids, with neither
//   chat BYTES [BEGIN END]...  the ids of a chat, in which these ranges came from messages
//   pair BYTES BYTES           the index at which token type 1 begins, and the ids of the two texts as a pair
//   pieces                     the bytes of every token
//   names                      every name that tokenizer.ggml.pre may hold
#include <iostream>
#include <sstream>
#include <string>

#include "base/error.h"
#include "text/tokenizer/pre_tokenizer_presets.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {
namespace {

std::string bytes_of(const std::string& hex) {
  std::string bytes;
  for (size_t at = 1; at < hex.size(); at += 2) bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  return bytes;
}

std::string list_of(const std::vector<TokenId>& tokens) {
  std::string list;
  for (const TokenId id : tokens) list += fmt::format(" {}", index_of(id));
  return list;
}

std::string answer(const Tokenizer& tokenizer, const std::string& line) {
  std::istringstream request(line);
  std::string mode;
  std::string hex;
  request >> mode >> hex;
  std::string reply;
  if (mode == "pieces") {
    for (size_t id = 0; id < tokenizer.size(); ++id) {
      reply += " x";
      for (const unsigned char byte : tokenizer.piece(id_at<TokenId>(id))) reply += fmt::format("{:02x}", byte);
    }
    return reply;
  }
  if (mode == "names") {
    for (const PreTokenizerPreset& preset : pre_tokenizer_presets()) reply += fmt::format(" {}", preset.names);
    return reply;
  }
  if (std::string second; mode == "pair" && request >> second) {
    const EncodedPair pair =
        tokenizer.encode_pair(tokenizer.encode(bytes_of(hex), {.add_special = false}), bytes_of(second));
    return std::to_string(pair.second_segment) + list_of(pair.tokens);
  }
  MarkedText text{bytes_of(hex)};
  for (ByteRange range; request >> range.begin >> range.end;) text.from_messages.push_back(range);
  const EncodeOptions options{.add_special = mode == "full", .parse_special = mode == "full"};
  return list_of(mode == "chat" ? tokenizer.encode_chat(text) : tokenizer.encode(text.text, options));
}

}  // namespace
}  // namespace samovar

int main(int count, char** arguments) {
  std::ios::sync_with_stdio(false);
  try {
    if (count != 2) samovar::fail("Usage: tokenizer_driver PATH");
    const auto tokenizer = samovar::Tokenizer::open(arguments[1]);
    for (std::string line; std::getline(std::cin, line);) std::cout << samovar::answer(tokenizer, line) << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
