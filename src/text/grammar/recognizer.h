// Reads bytes against a grammar, at the cost of one table lookup a byte.
//
// It is Earley's algorithm with two changes. An item names the set in which its rule began, where Earley names a
// position, so a set says all there is to say about the text so far. And equal sets are one object. Inside a string or
// a list the same few sets then come back again and again, and the step from each on each byte is worked out once.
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

class Recognizer {
 public:
  enum class State : uint32_t { dead = 0 };
  using Row = std::array<State, 256>;  // the state after each byte

  static constexpr size_t kMostBytes = 128 * kMiB;

  explicit Recognizer(std::shared_ptr<const Grammar> grammar);

  State start() const { return start_; }
  bool is_complete(State state) const;
  const Row* known_row(State state) const { return sets_[index_of(state)].row.get(); }

  // These throw once the work since the last renew_budget() shows that the grammar is too ambiguous to follow, or
  // once its states outgrow kMostBytes.
  const Row& row(State state) { return sets_[index_of(state)].row ? *sets_[index_of(state)].row : make_row(state); }
  State after(State state, std::string_view bytes);
  void renew_budget() { work_ = 0; }

  // Two states with the same likeness allow the same texts of up to `horizon` bytes. Counts that are further than that
  // from their bounds make no difference to it. It lasts until keep_only().
  size_t likeness(State state, size_t horizon);

  size_t bytes() const { return bytes_; }  // of memory that it holds, without the grammar

  // Forgets all states but this one, and returns its new name.
  bool is_crowded() const { return bytes_ > crowded_from_; }
  State keep_only(State state);

 private:
  static constexpr auto kHere = State{UINT32_MAX};  // as an origin: the set that holds the item
  static constexpr auto kAByte = RuleId{UINT32_MAX - 1};
  static constexpr auto kTheEnd = RuleId{UINT32_MAX};

  // A rule that is under way.
  struct Progress {
    RuleId rule;
    // Parts, bytes or repeats so far. Beyond 0, a character has its node here, a number the index of its state, an
    // automaton a Walk, and `without` a FreeText.
    uint32_t done;
    State origin;
    auto operator<=>(const Progress&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
  };

  struct Item {
    RuleId awaited;
    Progress progress;
    auto operator<=>(const Item&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
  };

  // What becomes of an item after any of a range of bytes.
  struct Move {
    uint8_t first;
    uint8_t last;
    Progress progress;
  };

  struct Set {
    std::vector<Item> items;  // in order
    std::unique_ptr<Row> row;
  };

  struct Likenesses {
    std::vector<uint32_t> of_states;
    std::map<std::vector<std::array<uint32_t, 4>>, uint32_t> by_items;
  };

  Progress advanced(Progress progress, RuleId part) const;
  uint32_t blurred(Progress progress, size_t horizon) const;
  void scan(Progress progress, std::vector<Move>& moves);
  uint32_t intern_number(const NumberState& number);
  State close(std::vector<Progress> agenda);
  State intern(std::vector<Item> items);
  const Row& make_row(State state);
  void spend(size_t work);
  void hold(size_t bytes);

  std::shared_ptr<const Grammar> grammar_;
  std::vector<Set> sets_;                                 // a set's origins come before it
  std::unordered_map<std::string_view, State> by_items_;  // the keys are the items' bytes
  std::map<size_t, Likenesses> likenesses_;               // by horizon
  std::vector<NumberState> numbers_;
  std::map<NumberState, uint32_t> number_indexes_;
  State start_{};
  size_t work_ = 0;
  size_t bytes_ = 0;
  size_t crowded_from_;
};

}  // namespace samovar
