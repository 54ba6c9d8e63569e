#include "text/grammar/token_filter.h"

#include <algorithm>

namespace samovar {
namespace {

constexpr size_t kMostKeptMasks = 64;

}  // namespace

TokenTrie::TokenTrie(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {
  std::vector<std::pair<std::string_view, TokenId>> pieces;
  for (size_t i = 0; i < tokenizer.size(); ++i) {
    const auto token = id_at<TokenId>(i);
    const std::string_view piece = tokenizer.piece(token);
    if (piece.empty() || piece.size() > UINT16_MAX) continue;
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
      nodes_.push_back({static_cast<uint8_t>(piece[path.size()]), static_cast<uint16_t>(path.size()), 0,
                        id_at<TokenId>(tokenizer.size())});
      path.push_back(nodes_.size() - 1);
    }
    nodes_.back().token = token;
    longest_ = std::max(longest_, piece.size());
    last = piece;
  }
  leave(0);
}

void TokenTrie::add_allowed(Recognizer& recognizer, Recognizer::State state, TokenMask& mask) const {
  const auto no_token = id_at<TokenId>(tokenizer_.size());
  std::vector<const Recognizer::Row*> rows(longest_ + 1, &recognizer.row(state));
  for (size_t i = 0; i < nodes_.size();) {
    const Node& node = nodes_[i];
    const Recognizer::State next = (*rows[node.depth])[node.byte];
    if (next == Recognizer::State::dead) {
      i = node.end;
      continue;
    }
    mask.add(node.token);  // even no token: a branch here would be mispredicted half the time
    rows[node.depth + 1] = &recognizer.row(next);
    ++i;
  }
  mask.remove(no_token);
}

TokenFilter::TokenFilter(std::shared_ptr<const Grammar> grammar, const TokenTrie& trie, SpecialTokens special)
    : trie_(trie), special_(std::move(special)), recognizer_(std::move(grammar)), state_(recognizer_.start()) {}

bool TokenFilter::accept(std::string_view bytes) {
  recognizer_.renew_budget();
  const Recognizer::State next = recognizer_.after(state_, bytes);
  if (next == Recognizer::State::dead) return false;
  state_ = next;
  if (recognizer_.is_crowded()) {
    state_ = recognizer_.keep_only(state_);
    masks_.clear();
  }
  return true;
}

const TokenMask& TokenFilter::allowed() {
  if (const auto known = masks_.find(state_); known != masks_.end()) return known->second;
  if (masks_.size() == kMostKeptMasks) masks_.clear();
  TokenMask mask(trie_.tokenizer().size() + 1);
  trie_.add_allowed(recognizer_, state_, mask);
  for (const TokenId token : special_.markers) {
    if (recognizer_.after(state_, trie_.tokenizer().piece(token)) != Recognizer::State::dead) mask.add(token);
  }
  for (const TokenId token : special_.ends) {
    if (recognizer_.is_complete(state_)) mask.add(token);
  }
  return masks_[state_] = std::move(mask);
}

bool TokenFilter::is_finished() { return recognizer_.row(state_) == Recognizer::Row{}; }

}  // namespace samovar
