// A model as a fixed list of coarse ops. Each op turns rows (one for each token of a step) into rows. Positions and
// cache addresses come with the step, so one plan serves every step. The reference back end defines what ops compute.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/ids.h"
#include "plan/cache_type.h"
#include "plan/weight.h"

namespace samovar {

enum class ValueId : uint32_t {};  // the result of the op with this index
enum class WeightId : uint32_t {};
enum class KvCacheId : uint32_t {};
enum class RopeId : uint32_t {};

constexpr size_t kLargestHead = 1024;

// The keys or the values of a store.
struct KvCacheSide {
  size_t size = 0;  // of one head
  CacheType type = CacheType::f16;
  float fp8_scale = 1;  // an f8_e4m3 cache holds each number divided by this; positive
};

constexpr bool is_usable_scale(double scale) { return scale >= 1e-20 && scale <= 1e20; }

// What a layer keeps of each token. Stores stand apart from the ops that fill and read them, so that layers can differ
// in shape, and one layer can read another's.
struct KvCache {
  size_t head_count = 0;
  KvCacheSide keys;
  KvCacheSide values;
  std::optional<size_t> window;  // a token sees this many, itself included; without it, all
  bool is_latent = false;        // its keys are its values too, and are held once
  size_t layer = 0;

  // The first slot that the token in `slot` sees.
  size_t first_visible(size_t slot) const { return window && slot >= *window ? slot + 1 - *window : 0; }
};

// In each head, dimensions i and i + frequencies.size() turn by position * frequencies[i] and grow by `magnitude`.
struct RopeTable {
  std::vector<double> frequencies;
  double magnitude = 1;

  // In a context that is longer than `original_context`, these replace the frequencies, if there are any.
  std::vector<double> long_frequencies;
  // With each whole `original_context` before it, a position's magnitude grows by this times the logarithm of their
  // number.
  double growth = 0;
  size_t original_context = 1;

  const std::vector<double>& frequencies_in(size_t context) const {
    return context > original_context && !long_frequencies.empty() ? long_frequencies : frequencies;
  }
  double magnitude_at(size_t position) const;
  // The cosines and then the sines, times the magnitude.
  void write_angles(size_t position, size_t context, float* out) const;
  bool operator==(const RopeTable&) const = default;
};

enum class Activation {
  none,
  silu,
  gelu,
  gelu_tanh,
  relu_squared,
  sigmoid,
  soft_cap,        // limit * tanh(x / limit)
  clamped_swiglu,  // x * sigmoid(kSwigluSlope * x), with x at most the limit; the multiplier is clamped, and then gains
                   // 1
};

constexpr float kSwigluSlope = 1.702F;

struct Projection {
  WeightId matrix;
  std::optional<WeightId> bias;
};

enum class Rows { outputs, all };

namespace ops {

// No input. The table's row for the token, its position, or the text of a pair that it is in.
struct Embed {
  enum class By { token, position, segment };
  WeightId table;
  By by;
  std::optional<size_t> first_row;  // if the table is a part of the model's. Rows that it lacks are zeros.
};

// Normalizes each run of `size` values: the whole row, or each head. Gain and bias cover one run, or the whole row.
struct Norm {
  enum class Kind { rms, layer };
  Kind kind;
  size_t size;
  float epsilon;
  std::optional<WeightId> gain;
  std::optional<WeightId> bias;
  float factor = 1;  // of the gain
};

// activation(projection(x)), times multiplier(x) where there is one: a gated linear unit.
struct Linear {
  Projection projection;
  Activation activation = Activation::none;
  std::optional<Projection> multiplier;
  float limit = 1;  // for the activations that have one
};

struct Expert {
  Linear up;
  Projection down;
};

// How scores become experts' shares: by their softmax, or by each one's sigmoid. Among equals the first expert wins.
struct Router {
  size_t active;
  bool renormalizes;  // the active shares add up to 1, before the factor
  bool by_sigmoid = false;
  std::optional<WeightId> bias;  // is added to sigmoids for the choice, and not for the shares
  float factor = 1;
};

// Two inputs: x, and a score for each expert. The sum of the active experts' down(up(x)), each times its share.
struct Moe {
  std::vector<Expert> experts;
  Router router;
};

// Two inputs.
struct Add {};

struct Scale {
  float factor;
};

// activation(first input) * second input. The first may be one number.
struct Gate {
  Activation activation;
};

// Of each run of `period` values, `count` from `first` on.
struct Slice {
  size_t first;
  size_t count;
  size_t period;
};

// Each input is `run_count` runs. The result has the first run of each input, then their second, and so on.
struct Join {
  size_t run_count = 1;
};

struct Rope {
  RopeId table;
  size_t head_size;
};

// Writes its two inputs, keys and values, to the row's slot. It has no result.
struct KvWrite {
  KvCacheId kv_cache;
};

// Attention of its input, the queries, over a store. Consecutive query heads share a stored head.
struct Attention {
  KvCacheId kv_cache;
  size_t head_count;
  float scale;
  std::optional<WeightId> sinks;  // for each head, a score that takes part in the softmax and has no value
  bool is_causal = true;          // if not, a token sees all of its run, which must be the whole sequence
};

// The next two ops keep a state for each sequence, which starts as zeros.

// SiLU of each channel's last inputs, weighted by its row of `taps`, oldest first.
struct Convolve {
  static constexpr bool kKeepsState = true;
  WeightId taps;
  std::optional<WeightId> bias;
};

// Inputs: queries, keys, values, and for each head a step; for the delta rule also a rate. A head's state is a matrix S
// of [key_size][value_size]. With t = softplus(step + step_bias), a token first multiplies S by exp(t * decay). Then:
//   delta:  S += key x (value - S'key) * sigmoid(rate); the result is S'query. Heads take turns at the key heads.
//   mamba:  S += key x value * t; the result is S'query + skip * value. Consecutive heads share a key head.
struct Recur {
  static constexpr bool kKeepsState = true;
  enum class Rule { delta, mamba };
  Rule rule;
  size_t head_count;
  size_t key_head_count;
  size_t key_size;
  size_t value_size;
  WeightId step_bias;
  WeightId decay;
  std::optional<WeightId> skip;

  size_t key_head(size_t head) const {
    return rule == Rule::delta ? head % key_head_count : head / (head_count / key_head_count);
  }
  // So many consecutive heads have one key head, or by the delta rule each key head once.
  size_t heads_in_group() const { return rule == Rule::delta ? key_head_count : head_count / key_head_count; }
};

// Only in a rank's piece of a plan, and run by no back end. A sum is that of all ranks' inputs, where they have one.
struct Exchange {
  enum class Kind { sum, send, receive };
  Kind kind;
  Rows rows;
  size_t peer = 0;
};

}  // namespace ops

struct Op {
  // Add new kinds at the end: the index is part of the fingerprint, and of messages between ranks.
  std::variant<ops::Embed, ops::Norm, ops::Linear, ops::Moe, ops::Add, ops::Scale, ops::Gate, ops::Slice, ops::Join,
               ops::Rope, ops::KvWrite, ops::Attention, ops::Convolve, ops::Recur, ops::Exchange>
      kind;
  std::vector<ValueId> inputs;
  size_t width = 0;  // of the result

  bool keeps_state() const;  // whether its struct declares kKeepsState
};

struct Plan {
  std::vector<Op> ops;  // each uses earlier ones only; the first embeds the tokens, and the last gives the output
  std::vector<Weight> weights;
  std::vector<KvCache> kv_caches;
  std::vector<RopeTable> ropes;
  size_t layer_count = 0;
  std::vector<size_t> layer_starts;  // each layer's first op, and then the first after the layers, if there is one
  size_t first_layer = 0;            // of a rank's piece: where its layers begin in the model
  std::vector<ValueId> block_ends;   // in order: plain projections whose columns ranks may divide
  size_t trained_context = 0;
  std::optional<size_t> position_limit;  // where positions come from a table
  std::vector<std::string> notes;        // for the log: what the checkpoint has and the plan leaves out

  const Op& operator[](ValueId id) const { return ops[index_of(id)]; }
  const Weight& operator[](WeightId id) const { return weights[index_of(id)]; }
  const KvCache& operator[](KvCacheId id) const { return kv_caches[index_of(id)]; }
  const RopeTable& operator[](RopeId id) const { return ropes[index_of(id)]; }

  size_t vocabulary_size() const { return (*this)[std::get<ops::Embed>(ops.front().kind).table].rows; }
  size_t output_width() const { return ops.back().width; }
  size_t layer_of(size_t op) const;  // ops before the layers count as the first, and those after them as one more
  // The trained context, or less where a longer one would change RoPE's table, and with it the results for short texts.
  size_t default_context() const;
  size_t longest_window() const;  // 0 if no store has one
  bool has_experts() const;
  bool is_recurrent() const;
  bool is_causal() const;
};

// For each op, the rows that it must compute. Rows whose logits nobody wants matter only as far as they fill a store or
// a state.
std::vector<Rows> rows_needed(const Plan& plan);

// For each KV cache, the index of the KvWrite op that fills it.
std::vector<size_t> kv_cache_writers(const Plan& plan);

}  // namespace samovar
