#include "text/grammar/recognizer.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "base/error.h"

namespace samovar {
namespace {

// Work is counted in steps of a few nanoseconds. The limit is a few tenths of a second.
constexpr size_t kMostWork = 40'000'000;
constexpr size_t kWorkOfRow = 500;
constexpr size_t kWorkOfItem = 20;
constexpr size_t kSpareBytes = 8 * kMiB;
constexpr size_t kBytesOfEntry = 96;  // in a map, with what the allocator adds

[[noreturn]] void too_ambiguous() { fail("The grammar is too ambiguous to follow. Simplify it."); }

// How far an automaton has come.
struct Walk {
  uint32_t state : std::bit_width(StateTable::kMostStates - 1);
  uint32_t length : std::bit_width(StateTable::kLongestText);  // stays 0 without a bound, so that sets come back
};

// How far a `without` rule has come.
struct FreeText {
  uint32_t marker : 3;      // whose start is the longest one that the text ends with
  uint32_t begun : 6;       // bytes of that start
  uint32_t unfinished : 2;  // bytes that the last character still lacks
  uint32_t length : 21;     // in characters. Without an upper bound it stops at the lower one, so that sets come back.

  // Both return false if the rule refuses the byte.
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
    const std::string end = (begun == 0 ? "" : markers[marker].substr(0, begun)) + byte;
    if (std::ranges::any_of(markers, [&](const std::string& text) { return end.ends_with(text); })) return false;
    marker = begun = 0;
    for (std::string_view rest = end; !rest.empty() && begun == 0; rest.remove_prefix(1)) {
      const auto found = std::ranges::find_if(markers, [&](const std::string& text) { return text.starts_with(rest); });
      if (found == markers.end()) continue;
      marker = found - markers.begin();
      begun = rest.size();
    }
    return true;
  }
};

}  // namespace

Recognizer::Recognizer(std::shared_ptr<const Grammar> grammar)
    : grammar_(std::move(grammar)), crowded_from_(kSpareBytes) {
  intern({});
  intern_number({});
  start_ = close({{grammar_->top(), 0, kHere}});
}

void Recognizer::spend(size_t work) {
  work_ += work;
  if (work_ > kMostWork) too_ambiguous();
}

void Recognizer::hold(size_t bytes) {
  bytes_ += bytes;
  if (bytes_ > kMostBytes) too_ambiguous();
}

bool Recognizer::is_complete(State state) const {
  return state != State::dead && sets_[index_of(state)].items.back().awaited == kTheEnd;
}

Recognizer::State Recognizer::after(State state, std::string_view bytes) {
  for (const char byte : bytes) state = row(state)[static_cast<uint8_t>(byte)];
  return state;
}

// A repeat without an upper bound stops counting at its lower one, so that its sets come back.
Recognizer::Progress Recognizer::advanced(Progress progress, RuleId part) const {
  const Rule& rule = (*grammar_)[progress.rule];
  if (rule.kind == Rule::Kind::automaton) {
    auto walk = std::bit_cast<Walk>(progress.done);
    walk.state =
        std::ranges::find(grammar_->table_of(rule).states[walk.state].edges, part, &StateTable::Edge::character)->to;
    if (rule.bounds.highest != kUnbounded) ++walk.length;
    return {progress.rule, std::bit_cast<uint32_t>(walk), progress.origin};
  }
  const bool endless = rule.kind == Rule::Kind::repeat && rule.bounds.highest == kUnbounded;
  if (!endless || progress.done < rule.bounds.lowest) ++progress.done;
  return progress;
}

// Moves a count that is out of sight of its bounds to the start of its stretch.
uint32_t Recognizer::blurred(Progress progress, size_t horizon) const {
  const Rule& rule = (*grammar_)[progress.rule];
  const auto blur = [&](size_t count) -> size_t {
    if (count + horizon < rule.bounds.lowest) return 0;
    return count >= rule.bounds.lowest && count + horizon < rule.bounds.highest ? rule.bounds.lowest : count;
  };
  if (rule.kind == Rule::Kind::repeat) return blur(progress.done);
  if (rule.kind == Rule::Kind::automaton) {
    auto walk = std::bit_cast<Walk>(progress.done);
    if (walk.length + horizon + grammar_->table_of(rule).farthest < rule.bounds.highest) walk.length = 0;
    return std::bit_cast<uint32_t>(walk);
  }
  if (rule.kind != Rule::Kind::without) return progress.done;
  auto text = std::bit_cast<FreeText>(progress.done);
  text.length = blur(text.length);
  return std::bit_cast<uint32_t>(text);
}

size_t Recognizer::likeness(State state, size_t horizon) {
  auto& [of_states, by_items] = likenesses_[horizon];
  while (of_states.size() <= index_of(state)) {
    std::vector<std::array<uint32_t, 4>> items;
    items.reserve(sets_[of_states.size()].items.size());
    for (const auto& [awaited, progress] : sets_[of_states.size()].items) {
      items.push_back({static_cast<uint32_t>(awaited), static_cast<uint32_t>(progress.rule), blurred(progress, horizon),
                       progress.origin == kHere ? UINT32_MAX : of_states[index_of(progress.origin)]});
    }
    const auto [entry, is_new] = by_items.emplace(std::move(items), by_items.size());
    of_states.push_back(entry->second);
    hold(2 * sizeof(uint32_t) + (is_new ? entry->first.size() * sizeof(Item) + kBytesOfEntry : 0));
  }
  return of_states[index_of(state)];
}

// Adds all that the agenda predicts and completes.
Recognizer::State Recognizer::close(std::vector<Progress> agenda) {
  std::vector<Item> items;
  std::set<Progress> seen;
  while (!agenda.empty()) {
    const Progress progress = agenda.back();
    agenda.pop_back();
    spend(kWorkOfItem);
    if (!seen.insert(progress).second) continue;

    const Rule& rule = (*grammar_)[progress.rule];
    const auto await = [&](RuleId part) {
      items.push_back({part, progress});
      if (part == kAByte) return;
      agenda.push_back({part, 0, kHere});
      if ((*grammar_)[part].may_be_empty && rule.kind != Rule::Kind::repeat) agenda.push_back(advanced(progress, part));
    };
    bool complete = false;
    switch (rule.kind) {
      case Rule::Kind::choice:
        complete = progress.done == 1;
        if (!complete) std::ranges::for_each(rule.parts, await);
        break;
      case Rule::Kind::sequence:
        complete = progress.done == rule.parts.size();
        if (!complete) await(rule.parts[progress.done]);
        break;
      case Rule::Kind::repeat:
        complete = progress.done >= rule.bounds.lowest;
        if (progress.done < rule.bounds.highest) await(rule.parts.front());
        break;
      case Rule::Kind::character:
        complete = progress.done == ByteGraph::kEnd;
        if (!complete) await(kAByte);
        break;
      case Rule::Kind::number:
        complete = grammar_->number_of(rule).accepts(numbers_[progress.done]);
        await(kAByte);
        break;
      case Rule::Kind::automaton: {
        const auto walk = std::bit_cast<Walk>(progress.done);
        const std::vector<StateTable::State>& states = grammar_->table_of(rule).states;
        complete = states[walk.state].distance == 0;
        for (const auto [character, to] : states[walk.state].edges) {
          if (walk.length + states[to].distance < rule.bounds.highest) await(character);
        }
        break;
      }
      case Rule::Kind::text:
        complete = progress.done == rule.texts.front().size();
        if (!complete) await(kAByte);
        break;
      case Rule::Kind::without:
        complete = std::bit_cast<FreeText>(progress.done).length >= rule.bounds.lowest;
        await(kAByte);
    }
    if (complete && progress.rule == grammar_->top()) items.push_back({kTheEnd, progress});
    if (!complete || progress.origin == kHere) continue;  // whoever awaited an empty match has gone on already

    const std::vector<Item>& earlier = sets_[index_of(progress.origin)].items;
    auto waiting = std::ranges::lower_bound(earlier, progress.rule, {}, &Item::awaited);
    for (; waiting != earlier.end() && waiting->awaited == progress.rule; ++waiting) {
      agenda.push_back(advanced(waiting->progress, progress.rule));
      if (agenda.back().origin == kHere) agenda.back().origin = progress.origin;
    }
  }
  return intern(std::move(items));
}

Recognizer::State Recognizer::intern(std::vector<Item> items) {
  std::sort(items.begin(), items.end());
  items.shrink_to_fit();
  const std::string_view key(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item));
  const auto [place, is_new] = by_items_.try_emplace(key, id_at<State>(sets_.size()));
  if (is_new) {
    sets_.push_back({std::move(items)});
    hold(key.size() + 2 * sizeof(Set) + kBytesOfEntry);
  }
  return place->second;
}

uint32_t Recognizer::intern_number(const NumberState& number) {
  const auto [place, is_new] = number_indexes_.try_emplace(number, numbers_.size());
  if (is_new) {
    numbers_.push_back(number);
    hold(2 * sizeof(NumberState) + kBytesOfEntry);
  }
  return place->second;
}

void Recognizer::scan(Progress progress, std::vector<Move>& moves) {
  const Rule& rule = (*grammar_)[progress.rule];
  const auto move = [&](uint8_t first, uint8_t last, uint32_t done) {
    spend(kWorkOfItem);
    const Progress next{progress.rule, done, progress.origin};
    if (!moves.empty() && moves.back().progress == next && moves.back().last + 1 == first) {
      moves.back().last = last;
    } else {
      moves.push_back({first, last, next});
    }
  };
  if (rule.kind == Rule::Kind::text) {
    const char byte = rule.texts.front()[progress.done];
    move(byte, byte, progress.done + 1);
  } else if (rule.kind == Rule::Kind::character) {
    const ByteGraph::Node node = progress.done == 0 ? rule.start : progress.done;
    for (const auto [first, last, to] : grammar_->byte_graph().edges(node)) move(first, last, to);
  } else if (rule.kind == Rule::Kind::number) {
    spend(kWorkOfItem * NumberAutomaton::kAlphabet.size());
    for (const char byte : NumberAutomaton::kAlphabet) {
      const std::optional<NumberState> next = grammar_->number_of(rule).after(numbers_[progress.done], byte);
      if (next) move(byte, byte, intern_number(*next));
    }
  } else {
    bool in_a_marker[256] = {};
    for (const std::string& marker : rule.texts) {
      for (const uint8_t byte : marker) in_a_marker[byte] = true;
    }
    for (size_t byte = 0; byte < 256; ++byte) {
      auto text = std::bit_cast<FreeText>(progress.done);
      if (!text.count(rule.bounds, byte)) continue;
      if (!in_a_marker[byte]) {
        text.marker = text.begun = 0;
      } else if (!text.match(rule.texts, static_cast<char>(byte))) {
        continue;
      }
      move(byte, byte, std::bit_cast<uint32_t>(text));
    }
  }
}

// Sweeps over the bytes. The next state can only change where a move begins or ends.
const Recognizer::Row& Recognizer::make_row(State state) {
  spend(kWorkOfRow);
  std::vector<Move> moves;
  for (Item item : sets_[index_of(state)].items) {
    if (item.progress.origin == kHere) item.progress.origin = state;
    if (item.awaited == kAByte) scan(item.progress, moves);
  }
  std::sort(moves.begin(), moves.end(), [](const Move& left, const Move& right) { return left.first < right.first; });

  auto row = std::make_unique<Row>();
  std::vector<Move> open;
  std::map<std::vector<Progress>, State> closed;
  auto unopened = moves.begin();
  for (size_t byte = 0; byte < row->size();) {
    std::erase_if(open, [&](const Move& move) { return move.last < byte; });
    for (; unopened != moves.end() && unopened->first == byte; ++unopened) open.push_back(*unopened);
    size_t end = unopened == moves.end() ? row->size() : unopened->first;
    std::vector<Progress> agenda;
    agenda.reserve(open.size());
    for (const Move& move : open) {
      agenda.push_back(move.progress);
      end = std::min<size_t>(end, move.last + 1);
    }
    spend(kWorkOfItem * agenda.size());
    std::sort(agenda.begin(), agenda.end());
    const auto [next, is_new] = closed.try_emplace(agenda);
    if (is_new) next->second = close(std::move(agenda));
    std::fill(row->begin() + byte, row->begin() + end, next->second);
    byte = end;
  }
  hold(sizeof(Row));
  return *(sets_[index_of(state)].row = std::move(row));
}

Recognizer::State Recognizer::keep_only(State state) {
  std::vector<Set> old = std::exchange(sets_, {});
  const std::vector<NumberState> old_numbers = std::exchange(numbers_, {});
  by_items_ = decltype(by_items_)();  // clear() would keep the buckets
  for (auto& [horizon, known] : likenesses_) known = {};
  number_indexes_.clear();
  bytes_ = 0;
  intern_number({});
  std::vector<bool> live(old.size());
  live[index_of(State::dead)] = live[index_of(start_)] = live[index_of(state)] = true;
  for (size_t i = old.size(); i-- > 0;) {
    for (const Item& item : old[i].items) {
      if (live[i] && item.progress.origin != kHere) live[index_of(item.progress.origin)] = true;
    }
  }
  std::vector<State> renamed(old.size());
  for (size_t i = 0; i < old.size(); ++i) {
    if (!live[i]) continue;
    for (Item& item : old[i].items) {
      if (item.progress.origin != kHere) item.progress.origin = renamed[index_of(item.progress.origin)];
      if ((*grammar_)[item.progress.rule].kind == Rule::Kind::number) {
        item.progress.done = intern_number(old_numbers[item.progress.done]);
      }
    }
    renamed[i] = intern(std::move(old[i].items));
  }
  // The next token needs these again. Left out of the count, they could crowd the states anew at each token.
  for (const auto& [horizon, known] : likenesses_) likeness(renamed[index_of(state)], horizon);
  if (bytes_ > kMostBytes / 2) too_ambiguous();
  crowded_from_ = std::min(2 * bytes_ + kSpareBytes, kMostBytes / 4 * 3);
  return renamed[index_of(state)];
}

}  // namespace samovar
