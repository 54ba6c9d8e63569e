// A plan is a model's compute graph: a fixed list of coarse ops. Each op turns rows of activations, one for each token
// of a step, into new rows. Positions and KV cache addresses come with the step (step_batch.h), so one plan serves
// every prefill and decode step. The reference back end defines what each op computes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/ids.h"
#include "plan/cache_type.h"
#include "plan/media_span.h"
#include "plan/weight.h"

namespace samovar {

enum class ValueId : uint32_t {};  // the result of the op with this index
enum class WeightId : uint32_t {};
enum class KvCacheId : uint32_t {};
enum class RopeId : uint32_t {};

constexpr size_t kMaxHeadDim = 1024;  // the largest head dimension that back ends support

// The K half or the V half of a KV cache.
struct KvCacheSide {
  size_t size = 0;  // the head dimension
  CacheType type = CacheType::f16;
  float fp8_scale = 1;  // an f8_e4m3 cache holds each number divided by this; positive
};

constexpr bool is_usable_scale(double scale) { return scale >= 1e-20 && scale <= 1e20; }

// One layer's KV cache: [slot][head_count][size] for the keys, and likewise for the values. It is declared apart from
// the ops that write and read it, so that layers can differ in shape, and one layer can read another's (KV sharing).
struct KvCache {
  size_t head_count = 0;  // KV heads; with grouped-query attention (GQA), fewer than the query heads
  KvCacheSide keys;
  KvCacheSide values;
  std::optional<size_t> window;  // sliding window: a token sees this many tokens, itself included
  bool is_latent = false;        // multi-head latent attention (MLA): one stored vector is both K and V
  size_t layer = 0;
  size_t first_slot = 0;  // no token sees the slots before this one
  // Set for a view: another cache's keys and values, read through a window of another length. It takes no memory.
  std::optional<KvCacheId> view_of;

  // The first slot that the token in `slot` sees.
  size_t first_visible(size_t slot) const {
    return window && slot >= first_slot + *window ? slot + 1 - *window : first_slot;
  }
};

// Rotary position embedding (RoPE), in the NeoX layout. In each head, the pair of dimensions i and i +
// frequencies.size() is rotated by the angle position * frequencies[i], and multiplied by `magnitude`.
struct RopeTable {
  std::vector<double> frequencies;
  double magnitude = 1;

  // LongRoPE: if not empty, these replace the frequencies when the context is longer than `original_context`.
  std::vector<double> long_frequencies;
  // The magnitude at a position is multiplied by 1 + growth * log(1 + floor(position / original_context)).
  double growth = 0;
  size_t original_context = 1;
  // M-RoPE and 2-D RoPE: if not empty, the axis of the position that each frequency multiplies. Otherwise all use time.
  std::vector<Axis> axes;

  Axis axis_of(size_t pair) const { return axes.empty() ? Axis::time : axes[pair]; }
  size_t coordinate(const Position& position, size_t pair) const { return position[index_of(axis_of(pair))]; }
  const std::vector<double>& frequencies_in(size_t context) const {
    return context > original_context && !long_frequencies.empty() ? long_frequencies : frequencies;
  }
  double magnitude_at(size_t position) const;
  // Writes [2][frequencies.size()] floats: the cosines and then the sines, times the magnitude.
  void write_angles(const Position& position, size_t context, float* out) const;
  bool operator==(const RopeTable&) const = default;
};

enum class Activation {
  none,
  silu,
  gelu,
  gelu_tanh,
  relu_squared,
  sigmoid,
  soft_cap,  // limit * tanh(x / limit)
  // As in gpt-oss: y * sigmoid(kSwigluSlope * y) with y = min(x, limit). The multiplier m of a gated linear unit
  // becomes clamp(m, -limit, limit) + 1.
  clamped_swiglu,
};

constexpr float kSwigluSlope = 1.702F;

// matrix * x + bias, with a matrix of [outputs][inputs].
struct Projection {
  WeightId matrix;
  std::optional<WeightId> bias;
};

// Which of a step's rows an op computes: only those of the tokens that want logits, or all.
enum class Rows { outputs, all };

// Each op is a plain struct, and has one input unless its comment says otherwise. The fingerprint, the messages between
// ranks and the search for an op's weights (op_members.h) are derived from the members.
namespace ops {

// Embedding lookup, with no input. The table is indexed by the token's id, by its position, or by its segment (BERT's
// token type: 0 in the first text of a pair, and 1 in the second). The media token counts as the token 0.
struct Embed {
  enum class By { token, position, segment };
  WeightId table;
  By by;
  // Set if `table` is one rank's shard of the model's table. An index outside the shard gives zeros.
  std::optional<size_t> first_row;
};

// RMSNorm or LayerNorm over each section of `size` consecutive values: the whole row, or each head (as in QK-norm).
// Gain and bias are as long as one section, or as the whole row.
struct Norm {
  enum class Kind { rms, layer };
  Kind kind;
  size_t size;
  float epsilon;
  std::optional<WeightId> gain;
  std::optional<WeightId> bias;
  float factor = 1;  // multiplies the gain
};

// A matmul with its epilogue: activation(projection(x)). With a multiplier it is a gated linear unit such as SwiGLU:
// activation(projection(x)) * multiplier(x), where `projection` is the gate matrix and `multiplier` the up matrix.
struct Linear {
  Projection projection;
  Activation activation = Activation::none;
  std::optional<Projection> multiplier;
  float limit = 1;  // for soft_cap and clamped_swiglu
};

struct Expert {
  Linear up;
  Projection down;
};

// Top-k routing. Router logits become gate weights by a softmax over all experts, or by each one's sigmoid. The experts
// with the highest selection scores (gate weight + bias) are active. In a tie, the lower index wins.
struct Router {
  size_t top_k;       // experts for each token
  bool renormalizes;  // the active experts' gate weights are scaled to add up to 1, before `factor`
  bool by_sigmoid = false;
  std::optional<WeightId> bias;  // only with sigmoids; it affects the selection, and not the gate weights
  float factor = 1;              // multiplies the gate weights
};

// Mixture of experts (MoE). Two inputs: x, and a router logit for each expert. The result is the sum of the active
// experts' down(up(x)), each times its gate weight.
struct Moe {
  std::vector<Expert> experts;
  Router router;
};

// The sum of two inputs, as in a residual connection.
struct Add {};

struct Scale {
  float factor;
};

// activation(first input) * second input, element by element. A first input of width 1 is broadcast.
struct Gate {
  Activation activation;
};

// Cuts the row into sections of `period` values, such as heads, and keeps [first, first + count) of each.
struct Slice {
  size_t first;
  size_t count;
  size_t period;
};

// Concatenates any number of inputs, each cut into `section_count` equal sections, such as heads. The result has the
// first section of each input, then the second of each, and so on.
struct Join {
  size_t section_count = 1;
};

// Applies RoPE to each head. Dimensions beyond those that the table rotates pass unchanged (partial rotary).
struct Rope {
  RopeId table;
  size_t head_size;
};

// Writes its two inputs, keys and values, to the token's slot in a KV cache. It has no result.
struct KvWrite {
  KvCacheId kv_cache;
};

// Scaled dot-product attention of the input, the queries, over a paged KV cache. With GQA, consecutive query heads
// share a KV head. A sliding window and MLA are properties of the KvCache.
struct Attention {
  KvCacheId kv_cache;
  size_t head_count;              // query heads
  float scale;                    // multiplies the scores before the softmax
  std::optional<WeightId> sinks;  // attention sinks: for each head, a score in the softmax that has no value
  bool is_causal = true;          // if not, a token sees its whole Run, which must be the whole sequence
  // A picture's row also sees the later rows of its MediaSpan. A Run then never ends inside a span.
  bool sees_whole_span = false;
};

// The next three ops keep a recurrent state for each sequence, which starts as zeros. Such an op must declare
// kKeepsState, or it would be computed only for the rows that want logits.

// The input's row of the sequence's previous token, which is the state.
struct Delay {
  static constexpr bool kKeepsState = true;
};

// Causal depthwise 1D convolution along the sequence, followed by SiLU. `taps` is [channel][tap], with the tap for the
// oldest input first. The state is each channel's last inputs.
struct Convolve {
  static constexpr bool kKeepsState = true;
  WeightId taps;
  std::optional<WeightId> bias;
};

// The recurrence of Gated DeltaNet (linear attention, Rule::delta) or of Mamba-2 (a state-space model, Rule::mamba).
// Inputs: queries, keys, values, a time step for each head, and for the delta rule a rate (beta) for each head.
//
// A head's state is a matrix S of [key_size][value_size]. With t = softplus(step + step_bias), a token first multiplies
// S by exp(t * decay). Then, with S' for the transpose:
//   delta:  S += outer(key, value - S' key) * sigmoid(rate). The result is S' query.
//   mamba:  S += outer(key, value) * t. The result is S' query + skip * value.
// In Mamba's letters, the query is C, the key B, the value x, the step dt, the decay A and the skip D.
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

  // Queries and keys have key_head_count heads. Delta heads cycle through them; consecutive Mamba heads share one.
  size_t key_head(size_t head) const {
    return rule == Rule::delta ? head % key_head_count : head / (head_count / key_head_count);
  }
  // The length of one such cycle (delta), or the number of heads that share a key head (Mamba).
  size_t heads_in_group() const { return rule == Rule::delta ? key_head_count : head_count / key_head_count; }
};

// Communication between ranks. It occurs only in a rank's piece of a plan, and cluster/exchanger.h runs it. An
// all-reduce sums the inputs of all ranks; a rank with nothing to add has no input. A receive has no input either.
struct Exchange {
  enum class Kind { all_reduce, send, receive };
  Kind kind;
  Rows rows;
  size_t peer = 0;  // the other rank of a send or a receive
};

// For multi-token prediction. ReadHidden has no input, and gives the token's row of StepBatch::hidden_rows. WriteHidden
// has no result, and puts its input into Logits::hidden.
struct ReadHidden {};
struct WriteHidden {};

// For a slot in a MediaSpan, columns of its row. Any other slot gets the input's row, or zeros if the op has no input.
struct ReadMedia {
  size_t first_column = 0;
};

struct Clamp {
  float min;
  float max;
};

}  // namespace ops

struct Op {
  // Add new kinds at the end: the index is part of the fingerprint, and of messages between ranks.
  std::variant<ops::Embed, ops::Norm, ops::Linear, ops::Moe, ops::Add, ops::Scale, ops::Gate, ops::Slice, ops::Join,
               ops::Rope, ops::KvWrite, ops::Attention, ops::Convolve, ops::Recur, ops::Exchange, ops::Delay,
               ops::ReadHidden, ops::WriteHidden, ops::ReadMedia, ops::Clamp>
      kind;
  std::vector<ValueId> inputs;
  size_t width = 0;  // floats in each row of the result

  bool keeps_state() const;  // whether its struct declares kKeepsState
};

// A step runs one pass of a plan. Only a plan with a prediction block has a draft pass.
enum class Pass { model, draft };

// An output head that scores only the tokens of the likeliest clusters. That is little work, so the host does it.
struct TokenClusters {
  WeightId table;               // the head's matrix: [token][width]
  std::vector<TokenId> tokens;  // [cluster][token of the cluster]
  size_t count;
  size_t top_k;  // clusters that are scored
};

// Multi-token prediction (MTP). The draft pass runs the prediction block alone. It takes a token and the hidden row of
// the token before it, and gives the next token's logits and a hidden row with which to draft further. The model's pass
// gives the first hidden row, and fills the block's KV cache if there is one.
struct DraftPass {
  size_t first_op;
  size_t first_kv_cache;  // the caches before it are the model's own
  size_t hidden_width;
  // If set, each draft token takes the next slot of the block's own KV cache. If not, the block only reads the model's
  // caches: every draft token is run in the model's last evaluated slot, at the position after it.
  bool writes_kv = false;
  // If set, the pass outputs no logits, but a score for each cluster and then the head's input.
  std::optional<TokenClusters> clusters;
};

struct Plan {
  // In topological order, and pass after pass. The last of a pass gives its output. The first embeds the tokens,
  // except in a plan that takes only media rows, such as a vision tower.
  std::vector<Op> ops;
  std::vector<Weight> weights;
  std::vector<KvCache> kv_caches;
  std::vector<RopeTable> ropes;
  size_t layer_count = 0;
  std::vector<size_t> layer_starts;  // each layer's first op, and then the first after the layers, if there is one
  size_t first_layer = 0;            // in a rank's piece, the model's number for its first layer
  std::vector<ValueId> block_ends;   // ascending: the projections that tensor parallelism may shard by column
  size_t trained_context = 0;
  std::optional<size_t> position_limit;  // the rows of the position embedding table, if there is one
  std::vector<std::string> notes;        // for the log: what the checkpoint has and the plan leaves out
  std::optional<DraftPass> draft_pass;
  size_t media_width = 0;  // floats in each row of a MediaSpan; 0 if the plan reads none

  const Op& operator[](ValueId id) const { return ops[index_of(id)]; }
  const Weight& operator[](WeightId id) const { return weights[index_of(id)]; }
  const KvCache& operator[](KvCacheId id) const { return kv_caches[index_of(id)]; }
  const RopeTable& operator[](RopeId id) const { return ropes[index_of(id)]; }

  size_t vocabulary_size() const { return (*this)[std::get<ops::Embed>(ops.front().kind).table].rows; }
  bool takes_only_media() const { return std::holds_alternative<ops::ReadMedia>(ops.front().kind); }
  size_t first_op(Pass pass) const { return pass == Pass::draft ? draft_pass.value().first_op : 0; }
  size_t end_op(Pass pass) const { return pass == Pass::model && draft_pass ? draft_pass->first_op : ops.size(); }
  Pass pass_of(size_t op) const { return op < end_op(Pass::model) ? Pass::model : Pass::draft; }
  bool ends_pass(size_t op) const { return op + 1 == end_op(pass_of(op)); }
  const Op& output_op(Pass pass = Pass::model) const { return ops[end_op(pass) - 1]; }
  size_t output_width(Pass pass = Pass::model) const { return output_op(pass).width; }
  size_t hidden_width() const { return draft_pass ? draft_pass->hidden_width : 0; }
  // Ops before the layers count as layer 0. Those after them, such as the output head and a prediction block, count as
  // layer `layer_count`.
  size_t layer_of(size_t op) const;
  // The trained context, or less where a longer one would change RoPE's table, and with it the results for short texts.
  size_t default_context() const;
  // How many tokens, the next one included, a sequence's window pages must cover. 0 without a sliding window.
  size_t longest_window() const;
  bool has_experts() const;
  bool is_recurrent() const;
  bool is_causal() const;
  bool needs_whole_spans() const;  // whether any attention sees a whole MediaSpan
};

// For each op, the rows that it must compute. A token that wants no logits, as most do in a prefill, is computed only
// as far as it feeds a KV cache or a recurrent state.
std::vector<Rows> rows_needed(const Plan& plan);

// For each KV cache, the index of the first KvWrite op that fills it, or that fills the cache of which it is a view.
std::vector<size_t> kv_cache_writers(const Plan& plan);

}  // namespace samovar
