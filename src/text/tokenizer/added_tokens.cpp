#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/characters.h"
#include "text/tokenizer/message_marks.h"
#include "text/tokenizer/pattern.h"

namespace samovar {
namespace {

constexpr size_t kLongestName = 1024;  // bounds the matching work at each position of a text

bool is_word_character(std::string_view character) {
  static const Pattern kWordCharacter = Pattern::regex(R"([\w\x{200C}\x{200D}])");
  bool found = false;
  kWordCharacter.for_each_match(character, [&](ByteRange) { found = true; });
  return found;
}

bool is_whole_word(std::string_view text, ByteRange range) {
  const std::string_view after = text.substr(range.end);
  return !is_word_character(last_character(text.substr(0, range.begin))) &&
         (after.empty() || !is_word_character(after.substr(0, first_character(after).size)));
}

}  // namespace

AddedTokens::AddedTokens(const Vocabulary& vocabulary, std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.name.empty(); });
  std::ranges::stable_sort(tokens_, {}, &AddedToken::name);
  const auto same_name = [](const AddedToken& a, const AddedToken& b) { return a.name == b.name; };
  tokens_.erase(std::unique(tokens_.begin(), tokens_.end(), same_name), tokens_.end());
  for (const AddedToken& token : tokens_) {
    if (token.name.size() > kLongestName) {
      vocabulary.damaged(fmt::format("gives token {} a name of more than {} bytes", index_of(token.id), kLongestName));
    }
    first_bytes_.set(static_cast<unsigned char>(token.name[0]));
  }
}

// Returns the longest added token that starts at byte `at`, or null. The sorted list serves as a trie: names that share
// a prefix are adjacent, and a name that equals the prefix comes first among them.
const AddedToken* AddedTokens::longest_at(const MarkedText& text, size_t at) const {
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> candidates = tokens_;
  for (size_t depth = 0; !candidates.empty() && at + depth < text.text.size(); ++depth) {
    const auto byte_of = [&](const AddedToken& token) { return static_cast<unsigned char>(token.name[depth]); };
    const auto byte = static_cast<unsigned char>(text.text[at + depth]);
    candidates = {std::ranges::lower_bound(candidates, byte, {}, byte_of),
                  std::ranges::upper_bound(candidates, byte, {}, byte_of)};
    if (candidates.empty() || candidates.front().name.size() != depth + 1) continue;
    if (!candidates.front().control || !touches_message(text, {at, at + depth + 1})) longest = &candidates.front();
    candidates = candidates.subspan(1);
  }
  return longest;
}

std::optional<AddedTokens::Match> AddedTokens::find(const MarkedText& text, size_t from, bool allow_control) const {
  const std::string_view bytes = text.text;
  for (size_t at = from; at < bytes.size();) {
    const AddedToken* token = first_bytes_[static_cast<unsigned char>(bytes[at])] ? longest_at(text, at) : nullptr;
    if (token == nullptr) {
      ++at;
      continue;
    }
    ByteRange range{at, at + token->name.size()};
    at = range.end;
    if ((token->control && !allow_control) || (token->single_word && !is_whole_word(bytes, range))) continue;
    if (token->lstrip) range.begin -= trailing_space(part_of(bytes, {from, range.begin}));
    if (token->rstrip) range.end += leading_space(bytes.substr(range.end));
    return Match{range, token->id};
  }
  return std::nullopt;
}

}  // namespace samovar
