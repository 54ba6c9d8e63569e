// The input is two bytes that choose the syntax and the options, and then a reply. It is read whole and in pieces.
#include "support/fuzzer.h"
#include "text/reply/reply_reader.h"

namespace samovar::test {
namespace {

std::span<const Tool> tools() {
  static const std::vector<Tool> kTools{
      {.name = "weather",
       .parameters = parse_json(R"({"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}})", "It")},
      {.name = "clock", .parameters = Json::object()}};
  return kTools;
}

ReplyReader::Options options_of(uint8_t calls, uint8_t bits) {
  return {.syntax = {&reasoning_syntaxes()[bits % 4 % reasoning_syntaxes().size()],
                     &call_syntaxes()[calls % call_syntaxes().size()]},
          .tools = tools(),
          .start = static_cast<ReplyStart>(bits / 4 % 4 % 3),
          .inlines_reasoning = (bits & 16) != 0,
          .answer_is_verbatim = (bits & 32) != 0};
}

struct SortedReply {
  std::string reasoning;
  std::string text;
  std::vector<ToolCall> calls;
  bool operator==(const SortedReply&) const = default;

  void add(const std::vector<ReplyPiece>& pieces) {
    for (const ReplyPiece& piece : pieces) {
      if (const auto* reasoning_piece = std::get_if<ReasoningPiece>(&piece)) reasoning += reasoning_piece->text;
      if (const auto* answer = std::get_if<TextPiece>(&piece)) text += answer->text;
      if (const auto* call = std::get_if<ToolCall>(&piece)) calls.push_back(*call);
    }
  }
};

SortedReply read_in_pieces(const ReplyReader::Options& options, std::string_view reply, size_t size) {
  ReplyReader reader(options);
  SortedReply sorted;
  for (size_t at = 0; at < reply.size(); at += size) sorted.add(reader.push(reply.substr(at, size)));
  sorted.add(reader.finish(reply.size() % 2 == 0 ? ReplyEnd::by_model : ReplyEnd::cut_off));
  return sorted;
}

}  // namespace

std::vector<std::string> fuzz_seeds() {
  const Json arguments = parse_json(R"({"city": "é\n", "days": -3, "more": [1.5, {"a": null}]})", "It");
  std::vector<std::string> seeds;
  for (const CallSyntax& calls : call_syntaxes()) {
    const auto choice = static_cast<uint8_t>(seeds.size());
    const uint8_t bits = choice % 4;
    const ReasoningSyntax& reasoning = *options_of(choice, bits).syntax.reasoning;
    seeds.push_back(fmt::format("{:c}{:c}{} Hm {}{}{} So {}{}{}{}{}", choice, bits, reasoning.open, reasoning.close,
                                reasoning.after_close, reasoning.answer_open, calls.group_open,
                                calls.write("weather", arguments), calls.separator,
                                calls.write("clock", Json::object()), calls.group_close));
  }
  return seeds;
}

std::vector<std::string> fuzz_words() {
  std::vector words = words_in(R"("name": "arguments": "parameters": weather clock True None 1e999 \u \ud83d ' ```)");
  for (const ReasoningSyntax& reasoning : reasoning_syntaxes()) {
    for (const std::string_view word : {reasoning.open, reasoning.close}) words.emplace_back(word);
    words.insert(words.end(), reasoning.ignored.begin(), reasoning.ignored.end());
  }
  for (const CallSyntax& calls : call_syntaxes()) {
    for (const std::string_view word : {calls.open, calls.after_name, calls.close, calls.notation.quote}) {
      words.emplace_back(word);
    }
    words.insert(words.end(), calls.triggers.begin(), calls.triggers.end());
    words.insert(words.end(), calls.weak_triggers.begin(), calls.weak_triggers.end());
    if (const auto& tags = calls.notation.tags) {
      for (const std::string_view word : {tags->key_open, tags->key_close, tags->value_close}) words.emplace_back(word);
    }
  }
  return words;
}

void fuzz(std::string_view input) {
  if (input.size() < 2) return;
  const ReplyReader::Options options = options_of(input[0], input[1]);
  const size_t piece_size = 1 + 3 * (static_cast<uint8_t>(input[1]) / 64);
  input.remove_prefix(2);
  const SortedReply whole = read_in_pieces(options, input, input.size());
  ensure(read_in_pieces(options, input, piece_size) == whole, "how a reply is cut changes nothing");
  for (const ToolCall& call : whole.calls) ensure(Json::accept(call.arguments), "a call's arguments are JSON");
}

}  // namespace samovar::test
