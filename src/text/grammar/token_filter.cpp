#include "text/grammar/token_filter.h"

#include <algorithm>

namespace samovar {
namespace {

constexpr size_t kMaxCachedMasks = 128;
constexpr size_t kShortToken = 12;  // bytes

}  // namespace

TokenTrie::TokenTrie(const Tokenizer& tokenizer)
    : tokenizer_(tokenizer),
      subtries_{Subtrie(tokenizer, 1, kShortToken), Subtrie(tokenizer, kShortToken + 1, UINT16_MAX)} {}

TokenTrie::Subtrie::Subtrie(const Tokenizer& tokenizer, size_t min_bytes, size_t max_bytes)
    : no_token_(id_at<TokenId>(tokenizer.size())) {
  std::vector<std::pair<std::string_view, TokenId>> pieces;
  for (size_t i = 0; i < tokenizer.size(); ++i) {
    const auto token = id_at<TokenId>(i);
    const std::string_view piece = tokenizer.piece(token);
    if (piece.size() < min_bytes || piece.size() > max_bytes) continue;
    if (!tokenizer.is_control(token) && !tokenizer.ends_generation(token)) pieces.emplace_back(piece, token);
  }
  std::ranges::sort(pieces);

  std::vector<size_t> path;  // the nodes of the last piece
  const auto leave = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].end = nodes_.size();
  };
  std::string_view last;
  for (const auto& [piece, token] : pieces) {
    leave(std::min<size_t>(std::ranges::mismatch(piece, last).in1 - piece.begin(), piece.size() - 1));
    while (path.size() < piece.size()) {
      nodes_.push_back({static_cast<uint8_t>(piece[path.size()]), static_cast<uint16_t>(path.size()), 0, no_token_});
      path.push_back(nodes_.size() - 1);
    }
    nodes_.back().token = token;
    longest_ = std::max(longest_, piece.size());
    last = piece;
  }
  leave(0);
}

TokenMask TokenTrie::Subtrie::allowed(EarleyRecognizer& recognizer, EarleyRecognizer::State state) const {
  TokenMask mask(index_of(no_token_) + 1);
  // The transitions of the state at each depth of the current path.
  std::vector<const EarleyRecognizer::Row*> rows(longest_ + 1, &recognizer.row(state));
  for (size_t i = 0; i < nodes_.size();) {
    const Node& node = nodes_[i];
    const EarleyRecognizer::State next = (*rows[node.depth])[node.byte];
    if (next == EarleyRecognizer::State::dead) {
      i = node.end;
      continue;
    }
    mask.add(node.token);  // even no_token_: a branch here would be mispredicted half the time
    const EarleyRecognizer::Row* row = recognizer.cached_row(next);
    ++i;
    if (row == nullptr && i < node.end) row = &recognizer.row(next);  // a leaf needs no transitions
    rows[node.depth + 1] = row;
  }
  mask.remove(no_token_);
  return mask;
}

TokenFilter::TokenFilter(std::shared_ptr<const Grammar> grammar, const TokenTrie& trie, SpecialTokens special)
    : trie_(trie), special_(std::move(special)), recognizer_(std::move(grammar)), state_(recognizer_.start()) {}

bool TokenFilter::accept(std::string_view bytes) {
  recognizer_.reset_work_budget();
  const EarleyRecognizer::State next = recognizer_.advance(state_, bytes);
  if (next == EarleyRecognizer::State::dead) return false;
  state_ = next;
  if (recognizer_.needs_collection()) {
    state_ = recognizer_.collect_garbage(state_);
    masks_.clear();
  }
  return true;
}

const TokenMask& TokenFilter::allowed() {
  if (masks_.size() >= kMaxCachedMasks) masks_.clear();
  allowed_ = TokenMask(trie_.tokenizer().size() + 1);
  for (const TokenTrie::Subtrie& subtrie : trie_.subtries()) {
    const std::pair key(&subtrie, recognizer_.equivalence_class(state_, subtrie.longest()));
    if (!masks_.contains(key)) masks_[key] = subtrie.allowed(recognizer_, state_);
    allowed_.add(masks_[key]);
  }
  for (const TokenId token : special_.markers) {
    if (recognizer_.advance(state_, trie_.tokenizer().piece(token)) != EarleyRecognizer::State::dead)
      allowed_.add(token);
  }
  for (const TokenId token : special_.ends) {
    if (recognizer_.is_complete(state_)) allowed_.add(token);
  }
  return allowed_;
}

size_t TokenFilter::bytes() const {
  return recognizer_.bytes() + (masks_.size() + 1) * divide_up(trie_.tokenizer().size() + 1, 8);
}

bool TokenFilter::is_finished() { return recognizer_.row(state_) == EarleyRecognizer::Row{}; }

}  // namespace samovar
