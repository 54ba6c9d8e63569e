#include "text/tokenizer/pre_tokenizer.h"

#include <span>

#include "text/tokenizer/byte_level.h"
#include "text/tokenizer/message_marks.h"

namespace samovar {
namespace {

using Behavior = PreTokenizer::Behavior;

// A Split step divides text into fragments: the matches, and the text between them. Returns whether two adjacent
// fragments belong to the same word.
bool stay_together(Behavior behavior, bool left_matches, bool right_matches) {
  if (behavior == Behavior::merged_with_previous) return !left_matches && right_matches;
  if (behavior == Behavior::merged_with_next) return left_matches && !right_matches;
  return behavior == Behavior::contiguous && left_matches == right_matches;
}

// The steps that a word has yet to go through. The traversal is depth-first: each word passes through all steps before
// the next word is split off, so no list of words is ever stored.
struct RemainingSteps {
  std::span<const PreTokenizer::Step> steps;
  const std::function<void(std::string_view)>& report;

  void feed(std::string_view word, bool at_start) const {
    if (word.empty()) return;
    if (steps.empty()) return report(word);
    const RemainingSteps rest{steps.subspan(1), report};
    std::visit([&](const auto& step) { rest.feed_through(step, word, at_start); }, steps.front());
  }

  void feed_through(const PreTokenizer::Split& step, std::string_view text, bool at_start) const {
    ByteRange word;
    bool ends_in_match = false;
    const auto finish_word = [&] {
      if (step.behavior != Behavior::removed || !ends_in_match) feed(part_of(text, word), at_start && word.begin == 0);
      word.begin = word.end;
    };
    const auto add_fragment = [&](size_t end, bool matches) {
      if (!stay_together(step.behavior, ends_in_match, matches)) finish_word();
      word.end = end;
      ends_in_match = matches;
    };
    step.pattern.for_each_match(text, [&](ByteRange match) {
      if (match.begin > word.end) add_fragment(match.begin, step.invert);
      add_fragment(match.end, !step.invert);
    });
    if (text.size() > word.end) add_fragment(text.size(), step.invert);
    finish_word();
  }

  void feed_through(const PreTokenizer::Metaspace& step, std::string_view text, bool at_start) const {
    std::string replaced;
    for (const char& byte : text) replaced += byte == ' ' ? step.replacement : std::string_view(&byte, 1);
    feed(replaced, at_start);
  }

  void feed_through(const PreTokenizer::AddPrefix& step, std::string_view text, bool at_start) const {
    if (text.starts_with(step.prefix) || (step.only_at_start && !at_start)) return feed(text, at_start);
    feed(std::string(step.prefix).append(text), at_start);
  }

  void feed_through(PreTokenizer::ByteLevel, std::string_view text, bool at_start) const {
    feed(to_byte_level(text), at_start);
  }
};

}  // namespace

void PreTokenizer::add_split(std::string_view regex, Behavior behavior) {
  steps.emplace_back(Split{Pattern::regex(regex), behavior});
}

void PreTokenizer::add_bert_steps() {
  add_split(R"(\s+)", Behavior::removed);
  add_split(kPunctuationPattern);
}

void PreTokenizer::for_each_word(std::string_view text, bool at_start,
                                 const std::function<void(std::string_view)>& report) const {
  RemainingSteps{steps, report}.feed(text, at_start);
}

}  // namespace samovar
