// reply_driver TOKENIZER: answers each line of JSON on standard input with one line of JSON, which may be an `error`.
//
//   json    a text for parse_json; gives `json`, and how many `allocations` that took
//   read    replies to parse; gives `read`. Each is also parsed in pieces of `step` bytes, or split at every position.
//           With `cut`, the replies count as cut off by the token limit.
//   texts   gives `accepted`: whether the grammar accepts each
//   walks   gives `walked`: that many random texts of the grammar, without those that do not end in time. Tokens in
//           `favoured` are preferred. With `audit`, each token mask is compared with trying every token on a second
//           recognizer, which collects its garbage after every token.
//
// The grammar is that of a `schema`, `regex` or `gbnf`, or with `syntax` that of a whole reply.
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <random>

#include "base/error.h"
#include "support/allocations.h"
#include "text/grammar/token_filter.h"
#include "text/reply/reply_grammar.h"
#include "text/reply/reply_reader.h"

namespace samovar {
namespace {

using Texts = std::vector<std::string>;
using SharedGrammar = std::shared_ptr<const Grammar>;

ReplySyntax syntax_of(const Json& request) {
  const Texts names = request.at("syntax");
  return {&*std::ranges::find(reasoning_syntaxes(), names[1], &ReasoningSyntax::open),
          &*std::ranges::find(call_syntaxes(), names[0], &CallSyntax::name)};
}

std::vector<Tool> tools_of(const Json& request) {
  std::vector<Tool> tools;
  const Json schemas = request.value("tools", Json::object());
  for (const auto& tool : schemas.items()) tools.push_back({tool.key(), "", tool.value(), request.contains("strict")});
  return tools;
}

SharedGrammar grammar_of(const Json& request) {
  std::optional<AnswerFormat> format;
  if (request.contains("schema"))
    format = {AnswerFormat::Kind::json_schema, request["schema"], request.contains("strict")};
  if (request.contains("regex")) format = {AnswerFormat::Kind::regex, request["regex"]};
  if (request.contains("gbnf")) format = {AnswerFormat::Kind::gbnf, request["gbnf"]};
  if (request.contains("syntax")) {
    const std::vector<Tool> tools = tools_of(request);
    return reply_grammar({.syntax = syntax_of(request),
                          .reasoning = request.value("reasoning", ReplyRules::Reasoning::optional),
                          .tools = tools,
                          .choice = {request.value("choice", ToolChoice::Kind::automatic),
                                     request.value("names", Texts{}), request.value("parallel", true)},
                          .format = format});
  }
  return answer_grammar(*format);
}

struct Reply {
  std::string reasoning;
  std::string text;
  std::vector<std::pair<std::string, std::string>> calls;
  bool operator==(const Reply&) const = default;

  void add(const std::vector<ReplyPiece>& pieces) {
    for (const ReplyPiece& piece : pieces) {
      if (const auto* reasoning_piece = std::get_if<ReasoningPiece>(&piece)) reasoning += reasoning_piece->text;
      if (const auto* words = std::get_if<TextPiece>(&piece)) text += words->text;
      if (const auto* call = std::get_if<ToolCall>(&piece)) calls.emplace_back(call->name, call->arguments);
    }
  }
};

Reply read_in_pieces(const ReplyReader::Options& options, std::string_view text, size_t first, size_t step,
                     ReplyEnd end) {
  ReplyReader reader(options);
  Reply reply;
  reply.add(reader.push(text.substr(0, first)));
  for (size_t at = first; at < text.size(); at += step) reply.add(reader.push(text.substr(at, step)));
  reply.add(reader.finish(end));
  return reply;
}

Json read_replies(const Json& request) {
  const std::vector<Tool> tools = tools_of(request);
  const ReplyReader::Options options{syntax_of(request),
                                     tools,
                                     request.value("start", ReplyStart::fresh),
                                     request.contains("inline"),
                                     request.contains("schema"),
                                     request.contains("strict")};
  const ReplyEnd end = request.contains("cut") ? ReplyEnd::cut_off : ReplyEnd::by_model;
  Json replies = Json::array();
  for (const std::string& text : request["read"].get<Texts>()) {
    const Reply whole = read_in_pieces(options, text, text.size(), 1, end);
    if (read_in_pieces(options, text, 0, request.value("step", 1), end) != whole) fail("In pieces, {} differs.", text);
    for (size_t at = 1; at < text.size() && !request.contains("step"); ++at) {
      if (read_in_pieces(options, text, at, text.size(), end) != whole) fail("Split at {}, {} differs.", at, text);
    }
    replies.push_back(Json::array({whole.reasoning, whole.text, whole.calls}));
  }
  return replies;
}

class Walker {
 public:
  Walker(const SharedGrammar& grammar, const TokenTrie& trie, const Json& request)
      : grammar_(grammar), trie_(trie), tokenizer_(trie.tokenizer()), audits_(request.contains("audit")) {
    for (const std::string& text : request.value("favoured", Texts{})) {
      favoured_.push_back(tokenizer_.encode(text).at(0));
    }
  }

  std::optional<std::string> walk() {
    TokenFilter filter(grammar_, trie_, {.ends = {kEnd}, .markers = {kMarker}});
    EarleyRecognizer collected(grammar_);
    EarleyRecognizer::State state = collected.start();
    std::string text;
    for (size_t step = 0; step < kLongestWalk; ++step) {
      const TokenMask& mask = filter.allowed();
      if (audits_) audit(mask, collected, state);
      if (filter.is_finished() || (mask.has(kEnd) && random_() % 3 == 0)) return text;
      const std::string_view piece = tokenizer_.piece(pick(mask));
      if (!filter.accept(piece)) fail("After {}, the mask has a token that is refused.", text);
      if (audits_) state = collected.collect_garbage(collected.advance(state, piece));
      text += piece;
    }
    return {};
  }

 private:
  static constexpr auto kEnd = TokenId{0};
  static constexpr auto kMarker = TokenId{1};
  static constexpr size_t kLongestWalk = 400;

  void audit(const TokenMask& mask, EarleyRecognizer& recognizer, EarleyRecognizer::State state) const {
    recognizer.reset_work_budget();
    for (size_t i = 0; i <= tokenizer_.size(); ++i) {
      const auto token = id_at<TokenId>(i);
      const bool is_text = i < tokenizer_.size() && (!tokenizer_.is_control(token) || token == kMarker);
      const bool fits = is_text && recognizer.advance(state, tokenizer_.piece(token)) != EarleyRecognizer::State::dead;
      if (mask.has(token) != (token == kEnd ? recognizer.is_complete(state) : fits)) fail("Token {} is wrong.", i);
    }
  }

  TokenId pick(const TokenMask& mask) {
    std::vector<TokenId> options;
    for (const TokenId token : favoured_) {
      if (mask.has(token) && random_() % 3 == 0) options.push_back(token);
    }
    if (!options.empty()) return options[random_() % options.size()];
    for (size_t i = 1; i < tokenizer_.size(); ++i) {
      if (mask.has(id_at<TokenId>(i))) options.push_back(id_at<TokenId>(i));
    }
    if (options.empty()) fail("The grammar has led into a dead end.");
    return options[random_() % options.size()];
  }

  SharedGrammar grammar_;
  const TokenTrie& trie_;
  const Tokenizer& tokenizer_;
  bool audits_;
  std::vector<TokenId> favoured_;
  std::mt19937 random_;
};

Json parse_counting(const std::string& text) {
  const size_t before = test::allocations.count;
  Json json = parse_json(text, "The text");
  const size_t allocations = test::allocations.count - before;
  return {{"allocations", allocations}, {"json", std::move(json)}};
}

Json answer(const TokenTrie& trie, const Json& request) {
  if (request.contains("json")) return parse_counting(request["json"].get<std::string>());
  if (request.contains("read")) return {{"read", read_replies(request)}};
  const SharedGrammar grammar = grammar_of(request);
  if (grammar == nullptr) return {{"unconstrained", true}};
  EarleyRecognizer recognizer(grammar);
  std::vector<bool> accepted;
  for (const std::string& text : request.value("texts", Texts{})) {
    recognizer.reset_work_budget();
    accepted.push_back(recognizer.is_complete(recognizer.advance(recognizer.start(), text)));
  }
  Walker walker(grammar, trie, request);
  Texts walked;
  for (int left = request.value("walks", 0); left > 0; --left) {
    if (const auto text = walker.walk()) walked.push_back(*text);
  }
  return {{"loosened", grammar->loosened()}, {"accepted", accepted}, {"walked", walked}};
}

}  // namespace
}  // namespace samovar

int main(int count, char** arguments) {
  using namespace samovar;
  try {
    if (count != 2) fail("Usage: reply_driver TOKENIZER");
    const Tokenizer tokenizer = Tokenizer::open(arguments[1]);
    const TokenTrie trie(tokenizer);
    for (std::string line; std::getline(std::cin, line);) {
      try {
        std::cout << write_json(answer(trie, parse_json(line, "The request"))) << std::endl;
      } catch (const Error& error) {
        std::cout << write_json({{"error", error.what()}}) << std::endl;
      }
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
