// A model as a fixed list of coarse ops. Each op turns rows (one for each token of a step) into rows. Positions and
// cache addresses come with the step, so one plan serves every step. The reference back end defines what ops compute.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "base/ids.h"
#include "plan/cache_type.h"
#include "plan/weight.h"

namespace samovar {

enum class ValueId : uint32_t {};  // the result of the op with this index
enum class WeightId : uint32_t {};
enum class StoreId : uint32_t {};
enum class RopeId : uint32_t {};

constexpr size_t kLargestHead = 1024;

// The keys or the values of a store.
struct StoreSide {
  size_t size = 0;  // of one head
  CacheType type = CacheType::f16;
  float fp8_scale = 1;  // an f8_e4m3 cache holds each number divided by this; positive
};

constexpr bool is_usable_scale(double scale) { return scale >= 1e-20 && scale <= 1e20; }

// What a layer keeps of each token. Stores stand apart from the ops that fill and read them, so that layers can differ
// in shape, and one layer can read another's.
struct Store {
  size_t head_count = 0;
  StoreSide keys;
  StoreSide values;
  std::optional<size_t> window;  // a token sees this many, itself included; without it, all

  // The first slot that the token in `slot` sees.
  size_t first_visible(size_t slot) const { return window && slot >= *window ? slot + 1 - *window : 0; }
};

// In each head, dimensions i and i + frequencies.size() turn by position * frequencies[i] and grow by `magnitude`.
struct RopeTable {
  std::vector<double> frequencies;
  double magnitude = 1;
  bool operator==(const RopeTable&) const = default;
};

enum class Activation { none, silu, gelu_tanh };

struct Projection {
  WeightId matrix;
  std::optional<WeightId> bias;
};

namespace ops {

// No input. The table's row for the token, or for its position.
struct Embed {
  enum class By { token, position };
  WeightId table;
  By by;
};

// Normalizes each run of as many values as `gain` has: the whole row, or each head.
struct Norm {
  enum class Kind { rms, layer };
  Kind kind;
  WeightId gain;
  std::optional<WeightId> bias;
  float epsilon;
};

// activation(projection(x)), times multiplier(x) where there is one: a gated linear unit.
struct Linear {
  Projection projection;
  Activation activation = Activation::none;
  std::optional<Projection> multiplier;
};

struct Expert {
  Linear up;
  Projection down;
};

// Two inputs: x, and a score for each expert. Of the scores' softmax, the `active` largest weigh their experts'
// down(up(x)). Among equal scores the first expert wins.
struct Mixture {
  std::vector<Expert> experts;
  size_t active;
  bool renormalizes;  // the active weights add up to 1
};

// Two inputs.
struct Add {};

struct Rope {
  RopeId table;
  size_t head_size;
};

// Writes its two inputs, keys and values, to the row's slot. It has no result.
struct Remember {
  StoreId store;
};

// Causal attention of its input, the queries, over a store. Consecutive query heads share a stored head.
struct Attend {
  StoreId store;
  size_t head_count;
  float scale;
};

}  // namespace ops

struct Op {
  std::variant<ops::Embed, ops::Norm, ops::Linear, ops::Mixture, ops::Add, ops::Rope, ops::Remember, ops::Attend> kind;
  std::vector<ValueId> inputs;
  size_t width = 0;  // of the result
};

struct Plan {
  std::vector<Op> ops;  // each uses earlier ones only; the last gives the logits
  std::vector<Weight> weights;
  std::vector<Store> stores;
  std::vector<RopeTable> ropes;
  size_t trained_context = 0;
  std::optional<size_t> position_limit;  // where positions come from a table

  const Op& operator[](ValueId id) const { return ops[index_of(id)]; }
  const Weight& operator[](WeightId id) const { return weights[index_of(id)]; }
  const Store& operator[](StoreId id) const { return stores[index_of(id)]; }
  const RopeTable& operator[](RopeId id) const { return ropes[index_of(id)]; }

  size_t vocabulary_size() const { return ops.back().width; }
  bool has_experts() const;
};

enum class Rows { outputs, all };

// For each op, the rows that it must compute. Rows whose logits nobody wants matter only as far as they fill a store.
std::vector<Rows> rows_needed(const Plan& plan);

}  // namespace samovar
