#include "text/tokenizer/probes.h"

#include <algorithm>
#include <array>
#include <random>

#include "base/utf8.h"
#include "text/tokenizer/vocabulary.h"

namespace samovar {
namespace {

constexpr size_t kProbeCount = 400;
constexpr size_t kPiecesInProbe = 48;

constexpr auto kProbeWords = std::to_array<std::string_view>(
    {"the", "The", "THE", "'s", "'S", "'t", "'re", "'VE", "'m", "'ll", "'d", "1", "12345", "e\u0301", "/", "\r\n"});
constexpr std::u32string_view kProbeSpaces = U"      \n\n\r\t\v\u0085\u00A0\u2028\u3000";
// Cased and uncased letters, combining marks, numbers, punctuation, symbols and controls, from several scripts.
constexpr std::u32string_view kProbeCharacters =
    U"\u00E9\u00C9\u00DF\u01C5\u02B0\u0301\u03A9\u0436\u0627\u0915\u093F\u0E01\u4E2D\u3072\u30AB\uD55C\uFB01\uFF21"
    U"\u00B2\u0663\u2163\uFF11\u2019\u2026\u3002\uFF0C\u0964\u20AC\u2581\u200B\u200D\uFFFD\U0001F600\U00020000\x01\x7F";

std::vector<std::string> make_probes() {
  std::minstd_rand random;
  const auto any_of = [&](const auto& choices) { return choices[random() % choices.size()]; };
  std::vector<std::string> probes(kProbeCount, "a");
  for (std::string& probe : probes) {
    for (size_t i = 0; i < kPiecesInProbe; ++i) {
      const auto kind = random() % 4;
      std::string piece(kind == 0 ? any_of(kProbeWords) : "");
      if (kind == 1) append_utf8(piece, any_of(kProbeSpaces));
      if (kind == 2) append_utf8(piece, any_of(kProbeCharacters));
      if (kind == 3) append_utf8(piece, '!' + random() % ('~' - '!' + 1));
      for (auto repeats = random() % 4 == 0 ? 2 + random() % 4 : 1; repeats > 0; --repeats) probe += piece;
    }
  }
  return probes;
}

std::vector<std::string> words_of(WordSplitter splitter, const std::string& text) {
  std::vector<std::string> words;
  splitter.pre_tokenizer.for_each_word(splitter.normalizer.apply({text}).text, true,
                                       [&](std::string_view word) { words.emplace_back(word); });
  return words;
}

}  // namespace

bool give_same_words(WordSplitter one, WordSplitter other) {
  static const std::vector<std::string> kProbes = make_probes();
  return std::ranges::all_of(kProbes,
                             [&](const std::string& probe) { return words_of(one, probe) == words_of(other, probe); });
}

bool changes_only_spaces(WordSplitter splitter) {
  const auto then_split_at_spaces = [](PreTokenizer pre_tokenizer) {
    pre_tokenizer.add_split(std::string(R"([\s)").append(kMetaspace).append("]+"), PreTokenizer::Behavior::removed);
    return pre_tokenizer;
  };
  return give_same_words({splitter.normalizer, then_split_at_spaces(splitter.pre_tokenizer)},
                         {Normalizer{}, then_split_at_spaces({})});
}

std::string joined_words(WordSplitter splitter, const std::string& text) {
  std::string joined;
  for (const std::string& word : words_of(splitter, text)) joined += word;
  return joined;
}

}  // namespace samovar
