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

constexpr uint32_t kNoSymbol = UINT32_MAX;

// One character, or several that have been merged. The symbols of a word form a doubly linked list, by index.
struct Symbol {
  TokenId id;       // kNone for a character that has no token
  uint32_t offset;  // in bytes from the word's start; the symbol ends where the next one starts
  uint32_t previous;
  uint32_t next;  // kNoSymbol once this symbol has been merged into its left neighbour
};

// A pair of adjacent symbols that could merge (a bigram, in llama.cpp's terms).
struct Candidate {
  float cost;
  uint32_t left;
  uint32_t after;  // the symbol after the pair; if that has changed, the candidate is stale
  TokenId result;
};

// The heap's order: the lowest cost merges first, and the leftmost pair wins a tie.
constexpr auto kIsWorse = [](const Candidate& a, const Candidate& b) {
  return a.cost != b.cost ? a.cost > b.cost : a.left > b.left;
};

void warn_of_dropped_text() {
  static std::once_flag once;
  std::call_once(once, [] { log_warning("The model has no token for some bytes of the text. They are left out."); });
}

// The bytes that directly precede a metaspace inside some token.
std::bitset<256> bytes_before_metaspace(const Vocabulary& vocabulary) {
  std::bitset<256> bytes;
  for (size_t index = 0; index < vocabulary.size(); ++index) {
    const std::string_view spelling = vocabulary.spelling(id_at<TokenId>(index));
    for (size_t at = spelling.find(kMetaspace, 1); at != spelling.npos; at = spelling.find(kMetaspace, at + 1)) {
      bytes.set(static_cast<unsigned char>(spelling[at - 1]));
    }
  }
  return bytes;
}

}  // namespace

// The state of BPE on one word: its symbols, and a priority queue of candidate merges. A candidate that an earlier
// merge made stale stays in the queue, and is skipped when it is popped.
class Bpe::Word {
 public:
  Word(const Bpe& bpe, const Vocabulary& vocabulary, std::string_view text)
      : bpe_(bpe), vocabulary_(vocabulary), text_(text) {
    symbols_.reserve(text.size());
    heap_.reserve(text.size());
    for (size_t at = 0; at < text.size();) {
      const Utf8Character character = first_character(text.substr(at));
      const std::string_view bytes = text.substr(at, character.size);
      const TokenId id = character.code < bpe.char_tokens_.size() ? bpe.char_tokens_[character.code]
                                                                  : vocabulary.find_text(bytes).value_or(kNone);
      if (id != kNone || bpe.options_.unknown || bpe.has_byte_tokens(bytes)) {
        add_symbol(id, at);
      } else {
        warn_of_dropped_text();
      }
      at += character.size;
    }
  }

  void merge_all() {
    for (uint32_t left = 0; left < end(); ++left) push_candidate(left);
    while (!heap_.empty()) {
      std::ranges::pop_heap(heap_, kIsWorse);
      const Candidate best = heap_.back();
      heap_.pop_back();
      Symbol& left = symbols_[best.left];
      if (left.next >= end() || symbols_[left.next].next != best.after) continue;
      symbols_[left.next].next = kNoSymbol;
      left.id = best.result;
      left.next = best.after;
      if (best.after != end()) symbols_[best.after].previous = best.left;
      if (left.previous != kNoSymbol) push_candidate(left.previous);
      push_candidate(best.left);
    }
  }

  void write(std::vector<TokenId>& tokens) const {
    bool after_unknown = false;
    for (uint32_t at = 0; at != end(); at = symbols_[at].next) {
      const Symbol& symbol = symbols_[at];
      bool unknown = false;
      if (symbol.id != kNone) {
        tokens.push_back(symbol.id);
      } else if (const std::string_view bytes = first_character_of(symbol); bpe_.has_byte_tokens(bytes)) {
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
    symbols_.push_back({id, static_cast<uint32_t>(offset), symbols_.empty() ? kNoSymbol : end() - 1, end() + 1});
  }

  std::string_view first_character_of(const Symbol& symbol) const {
    return text_.substr(symbol.offset, first_character(text_.substr(symbol.offset)).size);
  }

  MergeResult find_merge(const Symbol& left, const Symbol& right) const {
    if (!bpe_.merges_.empty()) return bpe_.merges_[bpe_.slot_of(left.id, right.id)].outcome;
    const size_t stop = right.next != end() ? symbols_[right.next].offset : text_.size();
    const auto id = vocabulary_.find_text(text_.substr(left.offset, stop - left.offset));
    return id ? MergeResult{-bpe_.scores_[index_of(*id)], *id} : MergeResult{};
  }

  void push_candidate(uint32_t left) {
    if (symbols_[left].next == end()) return;
    const Symbol& right = symbols_[symbols_[left].next];
    const MergeResult outcome = find_merge(symbols_[left], right);
    if (outcome.result == kNone) return;
    heap_.push_back({outcome.cost, left, right.next, outcome.result});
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
  for (char32_t code = 0; code < char_tokens_.size(); ++code) {
    std::string character;
    append_utf8(character, code);
    char_tokens_[code] = vocabulary.find_text(character).value_or(kNone);
  }
  for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    const auto id = vocabulary.find(byte_token_spelling(byte));
    byte_tokens_[byte] = options.byte_fallback ? id.value_or(kNone) : kNone;
  }
  // Splitting before a metaspace (see first_split_point) needs two guarantees. No character may be dropped, or its
  // neighbours could merge across the split. The metaspace must have a token, or it could fuse with unknown characters
  // before it.
  if (options.unknown && vocabulary.find_text(kMetaspace)) can_split_after_ = ~bytes_before_metaspace(vocabulary);
}

Bpe Bpe::from_merges(const Vocabulary& vocabulary, std::span<const MergeRule> rules, BpeOptions options) {
  // The limit also ensures that a float holds every rank exactly.
  if (rules.size() > kMaxTokens) vocabulary.damaged(fmt::format("has more than {} merges", kMaxTokens));
  Bpe bpe(vocabulary, options);
  bpe.merges_.resize(std::bit_ceil(rules.size() * 3 / 2 + 1));
  std::string merged;
  for (size_t rank = 0; rank < rules.size(); ++rank) {
    const MergeRule& rule = rules[rank];
    const auto left = vocabulary.find(rule.left);
    const auto right = vocabulary.find(rule.right);
    const auto result = vocabulary.find(merged.assign(rule.left).append(rule.right));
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
  std::vector<MergeSlot> used = merges_;
  std::erase_if(used, [](const MergeSlot& merge) { return merge.left == kNone; });
  std::ranges::sort(used, {}, [](const MergeSlot& merge) { return merge.outcome.cost; });
  std::vector<std::pair<TokenId, TokenId>> pairs;
  pairs.reserve(used.size());
  for (const MergeSlot& merge : used) pairs.emplace_back(merge.left, merge.right);
  return pairs;
}

// Returns the slot of merges_ that holds the pair, or the free slot where it would go. The hash is Fibonacci hashing.
size_t Bpe::slot_of(TokenId left, TokenId right) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const size_t mask = merges_.size() - 1;
  size_t slot = (index_of(left) * kMaxTokens + index_of(right)) * kGoldenRatio >> 40 & mask;
  while (merges_[slot].left != kNone && (merges_[slot].left != left || merges_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

bool Bpe::has_byte_tokens(std::string_view character) const {
  return std::ranges::all_of(character, [&](unsigned char byte) { return byte_tokens_[byte] != kNone; });
}

// SentencePiece has no pre-tokenizer, so a whole text arrives as one word. Splitting it where no token can span the
// boundary gives the same tokens, and keeps the priority queue small enough for the CPU cache. Returns the offset of
// the first such boundary, or the word's size.
size_t Bpe::first_split_point(std::string_view word) const {
  for (size_t at = word.find(kMetaspace, 1); at != word.npos; at = word.find(kMetaspace, at + 1)) {
    if (can_split_after_[static_cast<unsigned char>(word[at - 1])]) return at;
  }
  return word.size();
}

void Bpe::encode(const Vocabulary& vocabulary, std::string_view word, std::vector<TokenId>& tokens) const {
  if (options_.ignore_merges) {
    if (const auto whole = vocabulary.find_text(word)) {
      tokens.push_back(*whole);
      return;
    }
  }
  while (!word.empty()) {
    const size_t split_point = first_split_point(word);
    Word symbols(*this, vocabulary, word.substr(0, split_point));
    symbols.merge_all();
    symbols.write(tokens);
    word.remove_prefix(split_point);
  }
}

}  // namespace samovar
