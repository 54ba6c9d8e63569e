#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>

#include "base/error.h"
#include "base/log.h"
#include "base/utf8.h"

namespace samovar {
namespace {

constexpr uint32_t kNowhere = UINT32_MAX;

// One character, or several that have been joined. The symbols of a word form a linked list.
struct Symbol {
  TokenId id;
  uint32_t offset;  // in the word; it ends where the next symbol starts
  uint32_t previous;
  uint32_t next;  // kNowhere once its left neighbour has absorbed it
};

struct Candidate {
  float cost;
  uint32_t left;
  uint32_t after;  // the symbol behind the pair; if that has changed, so has the pair
  TokenId result;
};

constexpr auto kIsWorse = [](const Candidate& a, const Candidate& b) {
  return a.cost != b.cost ? a.cost > b.cost : a.left > b.left;
};

void warn_of_dropped_text() {
  static std::once_flag once;
  std::call_once(once, [] { log_warning("The model has no token for some bytes of the text. They are left out."); });
}

std::bitset<256> bytes_before_space_marks(const Vocabulary& vocabulary) {
  std::bitset<256> bytes;
  for (size_t index = 0; index < vocabulary.size(); ++index) {
    const std::string_view spelling = vocabulary.spelling(id_at<TokenId>(index));
    for (size_t at = spelling.find(kSpaceMark, 1); at != spelling.npos; at = spelling.find(kSpaceMark, at + 1)) {
      bytes.set(static_cast<unsigned char>(spelling[at - 1]));
    }
  }
  return bytes;
}

}  // namespace

// One word on its way from characters to tokens.
class Bpe::Word {
 public:
  Word(const Bpe& bpe, const Vocabulary& vocabulary, std::string_view text)
      : bpe_(bpe), vocabulary_(vocabulary), text_(text) {
    symbols_.reserve(text.size());
    heap_.reserve(text.size());
    for (size_t at = 0; at < text.size();) {
      const Utf8Character character = first_character(text.substr(at));
      const std::string_view bytes = text.substr(at, character.size);
      const TokenId id = character.code < bpe.common_letters_.size() ? bpe.common_letters_[character.code]
                                                                     : vocabulary.find_text(bytes).value_or(kNone);
      if (id != kNone || bpe.options_.unknown || bpe.has_bytes_of(bytes)) {
        add_symbol(id, at);
      } else {
        warn_of_dropped_text();
      }
      at += character.size;
    }
  }

  void join_all() {
    for (uint32_t left = 0; left < end(); ++left) propose(left);
    while (!heap_.empty()) {
      std::ranges::pop_heap(heap_, kIsWorse);
      const Candidate best = heap_.back();
      heap_.pop_back();
      Symbol& left = symbols_[best.left];
      if (left.next >= end() || symbols_[left.next].next != best.after) continue;
      symbols_[left.next].next = kNowhere;
      left.id = best.result;
      left.next = best.after;
      if (best.after != end()) symbols_[best.after].previous = best.left;
      if (left.previous != kNowhere) propose(left.previous);
      propose(best.left);
    }
  }

  void write(std::vector<TokenId>& tokens) const {
    bool after_unknown = false;
    for (uint32_t at = 0; at != end(); at = symbols_[at].next) {
      const Symbol& symbol = symbols_[at];
      bool unknown = false;
      if (symbol.id != kNone) {
        tokens.push_back(symbol.id);
      } else if (const std::string_view bytes = first_character_of(symbol); bpe_.has_bytes_of(bytes)) {
        for (const char byte : bytes) tokens.push_back(bpe_.byte_tokens_[static_cast<unsigned char>(byte)]);
      } else {
        unknown = true;
        if (!after_unknown || !bpe_.options_.fuse_unknown) tokens.push_back(bpe_.options_.unknown.value());
      }
      after_unknown = unknown;
    }
  }

 private:
  uint32_t end() const { return symbols_.size(); }

  void add_symbol(TokenId id, size_t offset) {
    symbols_.push_back({id, static_cast<uint32_t>(offset), symbols_.empty() ? kNowhere : end() - 1, end() + 1});
  }

  std::string_view first_character_of(const Symbol& symbol) const {
    return text_.substr(symbol.offset, first_character(text_.substr(symbol.offset)).size);
  }

  Join join_of(const Symbol& left, const Symbol& right) const {
    if (!bpe_.merges_.empty()) return bpe_.merges_[bpe_.slot_of(left.id, right.id)].join;
    const size_t stop = right.next != end() ? symbols_[right.next].offset : text_.size();
    const auto id = vocabulary_.find_text(text_.substr(left.offset, stop - left.offset));
    return id ? Join{-bpe_.scores_[index_of(*id)], *id} : Join{};
  }

  void propose(uint32_t left) {
    if (symbols_[left].next == end()) return;
    const Symbol& right = symbols_[symbols_[left].next];
    const Join join = join_of(symbols_[left], right);
    if (join.result == kNone) return;
    heap_.push_back({join.cost, left, right.next, join.result});
    std::ranges::push_heap(heap_, kIsWorse);
  }

  const Bpe& bpe_;
  const Vocabulary& vocabulary_;
  std::string_view text_;
  std::vector<Symbol> symbols_;
  std::vector<Candidate> heap_;
};

MergeRule MergeRule::parse(std::string_view line) {
  const size_t space = line.find(' ', 1);
  if (space == std::string_view::npos) return {line, {}};
  return {line.substr(0, space), line.substr(space + 1)};
}

Bpe::Bpe(const Vocabulary& vocabulary, BpeOptions options) : options_(options) {
  for (char32_t code = 0; code < common_letters_.size(); ++code) {
    std::string letter;
    append_utf8(letter, code);
    common_letters_[code] = vocabulary.find_text(letter).value_or(kNone);
  }
  for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    const auto id = vocabulary.find(byte_spelling(byte));
    byte_tokens_[byte] = options.byte_fallback ? id.value_or(kNone) : kNone;
  }
  // A dropped character would let its neighbours join across a seam, and an unknown mark would fuse across it.
  if (options.unknown && vocabulary.find_text(kSpaceMark)) seam_after_ = ~bytes_before_space_marks(vocabulary);
}

Bpe Bpe::from_merges(const Vocabulary& vocabulary, std::span<const MergeRule> rules, BpeOptions options) {
  // The limit also keeps every rank exact as a float.
  if (rules.size() > kMostTokens) vocabulary.damaged(fmt::format("has more than {} merges", kMostTokens));
  Bpe bpe(vocabulary, options);
  bpe.merges_.resize(std::bit_ceil(rules.size() * 3 / 2 + 1));
  std::string joined;
  for (size_t rank = 0; rank < rules.size(); ++rank) {
    const MergeRule& rule = rules[rank];
    const auto left = vocabulary.find(rule.left);
    const auto right = vocabulary.find(rule.right);
    const auto result = vocabulary.find(joined.assign(rule.left).append(rule.right));
    if (!left || !right || !result) {
      vocabulary.damaged(
          fmt::format("has a merge (number {}) that does not join two of its tokens into a third", rank));
    }
    if (!vocabulary.is_text(*result)) continue;
    bpe.merges_[bpe.slot_of(*left, *right)] = {*left, *right, {static_cast<float>(rank), *result}};
  }
  return bpe;
}

Bpe Bpe::from_scores(const Vocabulary& vocabulary, std::span<const double> scores, BpeOptions options) {
  ensure(scores.size() == vocabulary.size(), "each token has a score");
  if (std::ranges::any_of(scores, [](double score) { return std::isnan(score); })) {
    vocabulary.damaged("has a score that is not a number");
  }
  Bpe bpe(vocabulary, options);
  bpe.scores_.assign(scores.begin(), scores.end());
  return bpe;
}

std::vector<std::pair<TokenId, TokenId>> Bpe::merges() const {
  std::vector<Merge> used = merges_;
  std::erase_if(used, [](const Merge& merge) { return merge.left == kNone; });
  std::ranges::sort(used, {}, [](const Merge& merge) { return merge.join.cost; });
  std::vector<std::pair<TokenId, TokenId>> pairs;
  pairs.reserve(used.size());
  for (const Merge& merge : used) pairs.emplace_back(merge.left, merge.right);
  return pairs;
}

size_t Bpe::slot_of(TokenId left, TokenId right) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const size_t mask = merges_.size() - 1;
  size_t slot = (index_of(left) * kMostTokens + index_of(right)) * kGoldenRatio >> 40 & mask;
  while (merges_[slot].left != kNone && (merges_[slot].left != left || merges_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

bool Bpe::has_bytes_of(std::string_view character) const {
  return std::ranges::all_of(character, [&](unsigned char byte) { return byte_tokens_[byte] != kNone; });
}

// SentencePiece takes a whole text as one word. Cutting it where no token could reach across changes no token, and
// keeps the heap small enough for the processor's cache.
size_t Bpe::first_seam(std::string_view word) const {
  for (size_t at = word.find(kSpaceMark, 1); at != word.npos; at = word.find(kSpaceMark, at + 1)) {
    if (seam_after_[static_cast<unsigned char>(word[at - 1])]) return at;
  }
  return word.size();
}

void Bpe::encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const {
  if (options_.ignore_merges) {
    if (const auto whole = vocabulary.find_text(word)) return tokens.push_back(*whole);
  }
  while (!word.empty()) {
    const size_t seam = first_seam(word);
    Word symbols(*this, vocabulary, word.substr(0, seam));
    symbols.join_all();
    symbols.write(tokens);
    word.remove_prefix(seam);
  }
}

}  // namespace samovar
