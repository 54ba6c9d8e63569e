#include "text/grammar/earley_recognizer.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "base/error.h"

namespace samovar {
namespace {

// Work is counted in steps of a few nanoseconds. The limit is a few tenths of a second.
constexpr size_t kMaxWork = 40'000'000;
constexpr size_t kWorkOfRow = 500;
constexpr size_t kWorkOfItem = 20;
constexpr size_t kGarbageBytes = 8 * kMiB;
constexpr size_t kBytesOfMapNode = 96;  // of a map's node, with the allocator's overhead

[[noreturn]] void too_ambiguous() { fail("The grammar is too ambiguous to follow. Simplify it."); }

// The dot of a DFA rule, packed into 32 bits.
struct DfaPosition {
  uint32_t state : std::bit_width(DfaTable::kMaxStates - 1);
  uint32_t length : std::bit_width(DfaTable::kLongestText);  // stays 0 without a bound, so that states recur
};

// The dot of a free_text rule, packed into 32 bits.
struct FreeTextPosition {
  uint32_t marker : 3;      // the marker with the longest prefix that ends the text so far
  uint32_t matched : 6;     // the length of that prefix in bytes
  uint32_t unfinished : 2;  // UTF-8 continuation bytes that the last character still lacks
  uint32_t length : 21;     // in characters; without an upper bound it stops at the lower one, so that states recur

  // count() tracks the length, and match() the markers. Both return false if the rule rejects the byte.
  bool count(Bounds bounds, uint8_t byte) {
    if (unfinished > 0 && std::countl_one(byte) == 1) {
      --unfinished;
      return true;
    }
    unfinished = 0;
    if (bounds.highest == kUnbounded && length == bounds.lowest) return true;
    if (length == bounds.highest) return false;
    ++length;
    if (byte >= 0xC2 && byte <= 0xF4) unfinished = std::countl_one(byte) - 1;
    return true;
  }

  bool match(const std::vector<std::string>& markers, char byte) {
    const std::string end = (matched == 0 ? "" : markers[marker].substr(0, matched)) + byte;
    if (std::ranges::any_of(markers, [&](const std::string& text) { return end.ends_with(text); })) return false;
    marker = matched = 0;
    for (std::string_view rest = end; !rest.empty() && matched == 0; rest.remove_prefix(1)) {
      const auto found = std::ranges::find_if(markers, [&](const std::string& text) { return text.starts_with(rest); });
      if (found == markers.end()) continue;
      marker = found - markers.begin();
      matched = rest.size();
    }
    return true;
  }
};

}  // namespace

EarleyRecognizer::EarleyRecognizer(std::shared_ptr<const Grammar> grammar)
    : grammar_(std::move(grammar)), collection_threshold_(kGarbageBytes) {
  intern({});
  intern_number({});
  start_ = closure({{grammar_->top(), 0, kThisSet}});
}

void EarleyRecognizer::charge_work(size_t work) {
  work_ += work;
  if (work_ > kMaxWork) too_ambiguous();
}

void EarleyRecognizer::charge_memory(size_t bytes) {
  bytes_ += bytes;
  if (bytes_ > kMaxBytes) too_ambiguous();
}

bool EarleyRecognizer::is_complete(State state) const {
  return state != State::dead && sets_[index_of(state)].entries.back().awaited == kEndOfText;
}

EarleyRecognizer::State EarleyRecognizer::advance(State state, std::string_view bytes) {
  for (const char byte : bytes) state = row(state)[static_cast<uint8_t>(byte)];
  return state;
}

// Moves the dot past `part`. A repeat without an upper bound stops counting at its lower bound, so that states recur.
EarleyRecognizer::Item EarleyRecognizer::advance_dot(Item item, RuleId part) const {
  const Rule& rule = (*grammar_)[item.rule];
  if (rule.kind == Rule::Kind::dfa) {
    auto position = std::bit_cast<DfaPosition>(item.dot);
    position.state =
        std::ranges::find(grammar_->dfa_of(rule).states[position.state].edges, part, &DfaTable::Edge::character)->to;
    if (rule.bounds.highest != kUnbounded) ++position.length;
    return {item.rule, std::bit_cast<uint32_t>(position), item.origin};
  }
  const bool is_unbounded = rule.kind == Rule::Kind::repeat && rule.bounds.highest == kUnbounded;
  if (!is_unbounded || item.dot < rule.bounds.lowest) ++item.dot;
  return item;
}

// The item's dot, with counts that `horizon` more bytes cannot tell apart mapped to one value: 0 if the count is far
// below its lower bound, and the lower bound if it has reached that and is far below the upper one.
uint32_t EarleyRecognizer::canonical_dot(Item item, size_t horizon) const {
  const Rule& rule = (*grammar_)[item.rule];
  const auto canonical = [&](size_t count) -> size_t {
    if (count + horizon < rule.bounds.lowest) return 0;
    return count >= rule.bounds.lowest && count + horizon < rule.bounds.highest ? rule.bounds.lowest : count;
  };
  if (rule.kind == Rule::Kind::repeat) return canonical(item.dot);
  if (rule.kind == Rule::Kind::dfa) {
    auto position = std::bit_cast<DfaPosition>(item.dot);
    if (position.length + horizon + grammar_->dfa_of(rule).max_distance < rule.bounds.highest) position.length = 0;
    return std::bit_cast<uint32_t>(position);
  }
  if (rule.kind != Rule::Kind::free_text) return item.dot;
  auto text = std::bit_cast<FreeTextPosition>(item.dot);
  text.length = canonical(text.length);
  return std::bit_cast<uint32_t>(text);
}

size_t EarleyRecognizer::equivalence_class(State state, size_t horizon) {
  auto& [of_states, by_entries] = classes_[horizon];
  while (of_states.size() <= index_of(state)) {
    std::vector<std::array<uint32_t, 4>> entries;
    entries.reserve(sets_[of_states.size()].entries.size());
    for (const auto& [awaited, item] : sets_[of_states.size()].entries) {
      entries.push_back({static_cast<uint32_t>(awaited), static_cast<uint32_t>(item.rule), canonical_dot(item, horizon),
                         item.origin == kThisSet ? UINT32_MAX : of_states[index_of(item.origin)]});
    }
    const auto [place, is_new] = by_entries.emplace(std::move(entries), by_entries.size());
    of_states.push_back(place->second);
    charge_memory(2 * sizeof(uint32_t) + (is_new ? place->first.size() * sizeof(SetEntry) + kBytesOfMapNode : 0));
  }
  return of_states[index_of(state)];
}

// Earley's predict and complete steps, repeated until the set is closed. The dot moves past a nullable part as soon as
// that is predicted, as in Aycock and Horspool's variant.
EarleyRecognizer::State EarleyRecognizer::closure(std::vector<Item> agenda) {
  std::vector<SetEntry> entries;
  std::set<Item> seen;
  while (!agenda.empty()) {
    const Item item = agenda.back();
    agenda.pop_back();
    charge_work(kWorkOfItem);
    if (!seen.insert(item).second) continue;

    const Rule& rule = (*grammar_)[item.rule];
    const auto await = [&](RuleId part) {
      entries.push_back({part, item});
      if (part == kNextByte) return;
      agenda.push_back({part, 0, kThisSet});
      if ((*grammar_)[part].is_nullable && rule.kind != Rule::Kind::repeat) agenda.push_back(advance_dot(item, part));
    };
    bool complete = false;
    switch (rule.kind) {
      case Rule::Kind::choice:
        complete = item.dot == 1;
        if (!complete) std::ranges::for_each(rule.parts, await);
        break;
      case Rule::Kind::sequence:
        complete = item.dot == rule.parts.size();
        if (!complete) await(rule.parts[item.dot]);
        break;
      case Rule::Kind::repeat:
        complete = item.dot >= rule.bounds.lowest;
        if (item.dot < rule.bounds.highest) await(rule.parts.front());
        break;
      case Rule::Kind::character:
        complete = item.dot == ByteGraph::kEnd;
        if (!complete) await(kNextByte);
        break;
      case Rule::Kind::number:
        complete = grammar_->number_of(rule).accepts(numbers_[item.dot]);
        await(kNextByte);
        break;
      case Rule::Kind::dfa: {
        const auto position = std::bit_cast<DfaPosition>(item.dot);
        const std::vector<DfaTable::State>& states = grammar_->dfa_of(rule).states;
        complete = states[position.state].distance == 0;
        for (const auto [character, to] : states[position.state].edges) {
          if (position.length + states[to].distance < rule.bounds.highest) await(character);
        }
        break;
      }
      case Rule::Kind::text:
        complete = item.dot == rule.texts.front().size();
        if (!complete) await(kNextByte);
        break;
      case Rule::Kind::free_text:
        complete = std::bit_cast<FreeTextPosition>(item.dot).length >= rule.bounds.lowest;
        await(kNextByte);
    }
    if (complete && item.rule == grammar_->top()) entries.push_back({kEndOfText, item});
    if (!complete || item.origin == kThisSet) continue;  // an empty match was already handled at prediction

    const std::vector<SetEntry>& earlier = sets_[index_of(item.origin)].entries;
    auto waiting = std::ranges::lower_bound(earlier, item.rule, {}, &SetEntry::awaited);
    for (; waiting != earlier.end() && waiting->awaited == item.rule; ++waiting) {
      agenda.push_back(advance_dot(waiting->item, item.rule));
      if (agenda.back().origin == kThisSet) agenda.back().origin = item.origin;
    }
  }
  return intern(std::move(entries));
}

EarleyRecognizer::State EarleyRecognizer::intern(std::vector<SetEntry> entries) {
  std::sort(entries.begin(), entries.end());
  entries.shrink_to_fit();
  const std::string_view key(reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(SetEntry));
  const auto [place, is_new] = by_entries_.try_emplace(key, id_at<State>(sets_.size()));
  if (is_new) {
    sets_.push_back({std::move(entries)});
    charge_memory(key.size() + 2 * sizeof(EarleySet) + kBytesOfMapNode);
  }
  return place->second;
}

uint32_t EarleyRecognizer::intern_number(const NumberState& number) {
  const auto [place, is_new] = number_indexes_.try_emplace(number, numbers_.size());
  if (is_new) {
    numbers_.push_back(number);
    charge_memory(2 * sizeof(NumberState) + kBytesOfMapNode);
  }
  return place->second;
}

// Earley's scan step for all 256 bytes at once: appends what the terminal `entry` becomes after each byte that it
// accepts.
void EarleyRecognizer::scan(Item item, std::vector<Move>& moves) {
  const Rule& rule = (*grammar_)[item.rule];
  const auto move = [&](uint8_t first, uint8_t last, uint32_t dot) {
    charge_work(kWorkOfItem);
    const Item next{item.rule, dot, item.origin};
    if (!moves.empty() && moves.back().item == next && moves.back().last + 1 == first) {
      moves.back().last = last;
    } else {
      moves.push_back({first, last, next});
    }
  };
  if (rule.kind == Rule::Kind::text) {
    const char byte = rule.texts.front()[item.dot];
    move(byte, byte, item.dot + 1);
  } else if (rule.kind == Rule::Kind::character) {
    const ByteGraph::Node node = item.dot == 0 ? rule.start : item.dot;
    for (const auto [first, last, to] : grammar_->byte_graph().edges(node)) move(first, last, to);
  } else if (rule.kind == Rule::Kind::number) {
    charge_work(kWorkOfItem * NumberAutomaton::kAlphabet.size());
    for (const char byte : NumberAutomaton::kAlphabet) {
      const std::optional<NumberState> next = grammar_->number_of(rule).advance(numbers_[item.dot], byte);
      if (next) move(byte, byte, intern_number(*next));
    }
  } else {
    bool in_a_marker[256] = {};
    for (const std::string& marker : rule.texts) {
      for (const uint8_t byte : marker) in_a_marker[byte] = true;
    }
    for (size_t byte = 0; byte < 256; ++byte) {
      auto text = std::bit_cast<FreeTextPosition>(item.dot);
      if (!text.count(rule.bounds, byte)) continue;
      if (!in_a_marker[byte]) {
        text.marker = text.matched = 0;
      } else if (!text.match(rule.texts, static_cast<char>(byte))) {
        continue;
      }
      move(byte, byte, std::bit_cast<uint32_t>(text));
    }
  }
}

// Sweeps over the byte values. The next state can change only where a move's range begins or ends, so one closure
// serves each interval in between.
const EarleyRecognizer::Row& EarleyRecognizer::compute_row(State state) {
  charge_work(kWorkOfRow);
  std::vector<Move> moves;
  for (SetEntry entry : sets_[index_of(state)].entries) {
    if (entry.item.origin == kThisSet) entry.item.origin = state;
    if (entry.awaited == kNextByte) scan(entry.item, moves);
  }
  std::sort(moves.begin(), moves.end(), [](const Move& left, const Move& right) { return left.first < right.first; });

  auto row = std::make_unique<Row>();
  std::vector<Move> open;
  std::map<std::vector<Item>, State> closed;
  auto unopened = moves.begin();
  for (size_t byte = 0; byte < row->size();) {
    std::erase_if(open, [&](const Move& move) { return move.last < byte; });
    for (; unopened != moves.end() && unopened->first == byte; ++unopened) open.push_back(*unopened);
    size_t end = unopened == moves.end() ? row->size() : unopened->first;
    std::vector<Item> agenda;
    agenda.reserve(open.size());
    for (const Move& move : open) {
      agenda.push_back(move.item);
      end = std::min<size_t>(end, move.last + 1);
    }
    charge_work(kWorkOfItem * agenda.size());
    std::sort(agenda.begin(), agenda.end());
    const auto [next, is_new] = closed.try_emplace(agenda);
    if (is_new) next->second = closure(std::move(agenda));
    std::fill(row->begin() + byte, row->begin() + end, next->second);
    byte = end;
  }
  charge_memory(sizeof(Row));
  return *(sets_[index_of(state)].row = std::move(row));
}

EarleyRecognizer::State EarleyRecognizer::collect_garbage(State state) {
  std::vector<EarleySet> old = std::exchange(sets_, {});
  const std::vector<NumberState> old_numbers = std::exchange(numbers_, {});
  by_entries_ = decltype(by_entries_)();  // clear() would keep the buckets
  for (auto& [horizon, known] : classes_) known = {};
  number_indexes_.clear();
  bytes_ = 0;
  intern_number({});
  std::vector<bool> live(old.size());
  live[index_of(State::dead)] = live[index_of(start_)] = live[index_of(state)] = true;
  for (size_t i = old.size(); i-- > 0;) {
    for (const SetEntry& entry : old[i].entries) {
      if (live[i] && entry.item.origin != kThisSet) live[index_of(entry.item.origin)] = true;
    }
  }
  std::vector<State> new_ids(old.size());
  for (size_t i = 0; i < old.size(); ++i) {
    if (!live[i]) continue;
    for (SetEntry& entry : old[i].entries) {
      if (entry.item.origin != kThisSet) entry.item.origin = new_ids[index_of(entry.item.origin)];
      if ((*grammar_)[entry.item.rule].kind == Rule::Kind::number) {
        entry.item.dot = intern_number(old_numbers[entry.item.dot]);
      }
    }
    new_ids[i] = intern(std::move(old[i].entries));
  }
  // The next token needs the equivalence classes again. Computing them here counts their memory before the threshold is
  // set. Otherwise they could trigger a collection at every token.
  for (const auto& [horizon, known] : classes_) equivalence_class(new_ids[index_of(state)], horizon);
  if (bytes_ > kMaxBytes / 2) too_ambiguous();
  collection_threshold_ = std::min(2 * bytes_ + kGarbageBytes, kMaxBytes / 4 * 3);
  return new_ids[index_of(state)];
}

}  // namespace samovar
