// Matches bytes against a Grammar with Earley's algorithm, and caches the steps as a lazily built DFA, so that a byte
// usually costs one table lookup.
//
// Two changes to the algorithm make the cache possible. An item's origin is the Earley set in which its rule began, not
// a position in the text, so a set alone describes everything about the text so far. And sets are interned: equal sets
// are one state. Inside a string or a list the same few states then recur, and the transitions of each are computed
// only once.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/sizes.h"
#include "text/grammar/grammar.h"
#include "text/grammar/number_automaton.h"

namespace samovar {

class EarleyRecognizer {
 public:
  enum class State : uint32_t { dead = 0 };  // the id of an interned Earley set
  using Row = std::array<State, 256>;        // a row of the transition table: the state after each byte

  static constexpr size_t kMaxBytes = 128 * kMiB;

  explicit EarleyRecognizer(std::shared_ptr<const Grammar> grammar);

  State start() const { return start_; }
  bool is_complete(State state) const;
  const Row* cached_row(State state) const { return sets_[index_of(state)].row.get(); }

  // These two throw if the grammar is too ambiguous: if the work since the last reset_work_budget() passes its limit,
  // or the states take more than kMaxBytes.
  const Row& row(State state) { return sets_[index_of(state)].row ? *sets_[index_of(state)].row : compute_row(state); }
  State advance(State state, std::string_view bytes);
  void reset_work_budget() { work_ = 0; }

  // Two states in the same class allow the same texts of up to `horizon` bytes, and so can share a token mask. Counts
  // that are further than `horizon` from their bounds do not affect the class. Class ids are valid until
  // collect_garbage().
  size_t equivalence_class(State state, size_t horizon);

  size_t bytes() const { return bytes_; }  // memory held, without the grammar

  // Whether the states take so much memory that collect_garbage() should be called.
  bool needs_collection() const { return bytes_ > collection_threshold_; }
  // Frees all states but the start, `state` and their origins, and returns the new id of `state`.
  State collect_garbage(State state);

 private:
  static constexpr auto kThisSet = State{UINT32_MAX};        // as an origin: the set that holds the item
  static constexpr auto kNextByte = RuleId{UINT32_MAX - 1};  // awaited by a terminal that reads a byte next
  static constexpr auto kEndOfText = RuleId{UINT32_MAX};     // awaited by the completed start rule

  // An Earley item: a partly matched rule.
  struct Item {
    RuleId rule;
    // How far the rule has matched: 0 at its start, and then the number of parts, bytes or repetitions. For a character
    // it is a ByteGraph node, for a number an index into numbers_, for a DFA a packed DfaPosition, and for free text a
    // packed FreeTextPosition.
    uint32_t dot;
    State origin;
    auto operator<=>(const Item&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
  };

  // An item with one symbol that it waits for. A choice has one entry for each alternative.
  struct SetEntry {
    RuleId awaited;
    Item item;
    auto operator<=>(const SetEntry&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
  };

  // The item that results from scanning any byte in [first, last].
  struct Move {
    uint8_t first;
    uint8_t last;
    Item item;
  };

  struct EarleySet {
    std::vector<SetEntry> entries;  // sorted, so that completion can search by `awaited`
    std::unique_ptr<Row> row;       // computed on first use
  };

  struct EquivalenceClasses {
    std::vector<uint32_t> of_states;
    std::map<std::vector<std::array<uint32_t, 4>>, uint32_t> by_entries;
  };

  Item advance_dot(Item item, RuleId part) const;
  uint32_t canonical_dot(Item item, size_t horizon) const;
  void scan(Item item, std::vector<Move>& moves);
  uint32_t intern_number(const NumberState& number);
  State closure(std::vector<Item> agenda);
  State intern(std::vector<SetEntry> entries);
  const Row& compute_row(State state);
  void charge_work(size_t work);
  void charge_memory(size_t bytes);

  std::shared_ptr<const Grammar> grammar_;
  std::vector<EarleySet> sets_;                             // a set's origins come before it
  std::unordered_map<std::string_view, State> by_entries_;  // each key views the bytes of a set's entries
  std::map<size_t, EquivalenceClasses> classes_;            // by horizon
  std::vector<NumberState> numbers_;
  std::map<NumberState, uint32_t> number_indexes_;
  State start_{};
  size_t work_ = 0;
  size_t bytes_ = 0;
  size_t collection_threshold_;
};

}  // namespace samovar
