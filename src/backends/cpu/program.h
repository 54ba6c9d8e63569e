// A plan compiled for the CPU: a list of stages, with every memory offset worked out. The stages run in order, and each
// is a parallel-for over tasks. A program is plain data that needs only the tensors' shapes and types, so it gives a
// model's memory use before any weights are loaded.
//
// A decoder layer becomes these stages:
//   attention  rows (add, norm, quantize), matmul (Q, K, V), rows (RoPE), KV write, attention, rows, matmul (output)
//   dense FFN  rows, matmul (gate and up), rows, matmul (down)
//   or MoE     rows, matmul (router), rows (route), MoE dispatch, matmul (gate and up), MoE dispatch, matmul (down)
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "plan/partition.h"

namespace samovar::cpu {

// Activations in Workspace::buffers: [token of the step][stride] floats. `offset` is in bytes.
struct Buffer {
  size_t offset = 0;
  size_t stride = 0;  // in floats
};

// A weight matrix as panels (panels.h). With Program::repacks, it is at `offset` in Workspace::weights. The panels of a
// gate and an up matrix alternate, which is the order in which they are read.
struct PackedMatrix {
  WeightId weight;
  size_t offset;
  size_t panel_stride;
  size_t strip_stride;
  std::optional<size_t> scales;  // the offset of its TileScales, as [panel][column of tiles][row]
};

// A small weight, such as a bias or a norm's gain, in Workspace::weights as [column][stride] floats.
struct Constant {
  WeightId weight;
  size_t offset;
  size_t stride;  // in floats
};

// Ops that work on each token's row independently. An `optional<size_t>` for a weight is the offset of its Constant.
namespace row_ops {

struct Embed {
  ops::Embed op;
  std::optional<PackedMatrix> tied;  // the output head's matrix, if tied; otherwise the checkpoint is read
};

struct ReadMedia {
  size_t first_column;
  bool has_input;
};

struct Add {
  Buffer other;
};

struct Gate {
  Activation activation;
  Buffer gates;
  bool is_scalar;  // one gate for the whole row
};

// Implements ops::Slice and ops::Join. For each section i in order, copies `size` floats from column from + i *
// from_step to column to + i * to_step.
struct Copy {
  size_t section_count;
  size_t size;
  size_t from;
  size_t from_step;
  size_t to;
  size_t to_step;
};

// Copies the row to the step's outputs, for a plan that does not end in a matmul, such as an encoder's.
struct WriteOutput {};

// These two copy a BoundaryTensor's row from and to the staging buffer.
struct ReadBoundary {
  size_t offset;
};

struct WriteBoundary {
  size_t offset;
};

// Computes RecurrenceTile::gates for each head of a recurrence.
struct RecurrenceGates {
  size_t step_bias;
  size_t decay;
  std::optional<Buffer> rates;
};

struct Norm {
  ops::Norm op;
  std::optional<size_t> gain;
  std::optional<size_t> bias;
};

// RoPE's cosines and sines for the row's position, computed once for all layers.
struct Angles {
  RopeId table;
};

struct Rope {
  ops::Rope op;
  Buffer angles;
};

// The MoE router: picks the row's experts from its router logits, and writes them to Workspace::routing.
struct Route {
  ops::Router op;
  std::optional<size_t> bias;
};

// The MoE's output: the sum of the active experts' results, each times its gate weight, in order of selection score.
struct CombineExperts {
  Buffer routed;
  size_t top_k;
};

// Quantizes or copies the row into Workspace::inputs, at offset `input`, for the next stage's matmuls.
struct PrepareInput {
  MatmulKernels kernels;
  size_t input;
};

}  // namespace row_ops

struct RowOp {
  std::variant<row_ops::Embed, row_ops::Add, ops::Scale, row_ops::Gate, row_ops::Copy, row_ops::WriteOutput,
               row_ops::ReadBoundary, row_ops::WriteBoundary, row_ops::RecurrenceGates, row_ops::Norm, row_ops::Angles,
               row_ops::Rope, row_ops::Route, row_ops::CombineExperts, row_ops::PrepareInput, ops::ReadHidden,
               ops::WriteHidden, row_ops::ReadMedia, ops::Clamp>
      kind;
  Rows rows;
  size_t width;
  Buffer in;
  Buffer out;
};

// Consecutive row ops, fused: each row goes through all of them at once.
struct RowStage {
  std::vector<RowOp> ops;
};

// PrepareInput for the experts' matmuls. It works on routed rows: one for each token and active expert, sorted by
// expert (moe_routing.h).
struct MoeDispatchStage {
  std::vector<row_ops::PrepareInput> input_formats;
  Rows rows;
  size_t top_k;
  size_t width;
  Buffer in;
  bool gathers;  // `in` has a row for each token, to be gathered; otherwise it has routed rows
};

// One matrix of a Matmul, with its bias and the activations in the format that it needs.
struct Operand {
  PackedMatrix matrix;
  MatmulKernels kernels;
  size_t input;  // offset in Workspace::inputs
  std::optional<size_t> bias;
};

// An ops::Linear, or one expert's up or down projection.
struct Matmul {
  Operand main;
  std::optional<Operand> multiplier;
  Activation activation;
  float limit;
  Rows rows;
  size_t columns;
  size_t panel_count;
  std::optional<Buffer> out;     // if empty, the result goes to Workspace::logits
  std::optional<size_t> expert;  // if set, the matmul works on this expert's routed rows
};

// Independent matmuls, such as Q, K and V, or those of all experts. They run as one parallel-for.
struct MatmulStage {
  std::vector<Matmul> matmuls;
};

// Where one layer's KV cache is in each page. From `offset` on, each KV head has a head page of keys and then one of
// values. With MLA it has only the keys.
struct PageLayout {
  KvCache kv_cache;
  Group group;
  KvCacheKernels keys;
  KvCacheKernels values;
  size_t offset;
  size_t key_bytes;
  size_t value_bytes;

  size_t key_offset(size_t head) const { return offset + head * (key_bytes + value_bytes); }
  size_t value_offset(size_t head) const { return key_offset(head) + key_bytes; }
};

struct KvWriteStage {
  KvCacheId kv_cache;
  Buffer keys;
  Buffer values;
};

struct AttentionStage {
  ops::Attention op;
  Rows rows;
  Buffer queries;
  Buffer out;
  std::optional<size_t> sinks;
};

struct StateInput {
  Buffer buffer;
  size_t width;
  Buffer saved_drafts;  // the rows of a step's draft tokens, kept for a Replay in the next step
};

// An op with a recurrent state: a delay or a convolution of one input, or a recurrence on queries, keys, values and
// gates.
struct StateStage {
  std::variant<ops::Delay, ops::Convolve, ops::Recur> op;
  std::vector<StateInput> inputs;
  Buffer out;
  Constant taps;
  std::optional<size_t> bias;  // for a recurrence, ops::Recur::skip
  size_t offset;               // in a page of Group::state
  size_t tile_count;
  size_t tile_bytes;
};

using Stage = std::variant<RowStage, MoeDispatchStage, MatmulStage, KvWriteStage, AttentionStage, StateStage>;

struct Program {
  bool repacks = true;  // if not, each panel is packed from the checkpoint whenever it is needed
  std::vector<Stage> stages;
  std::vector<size_t> split_ends;  // for each graph split, the index after its last stage
  std::vector<PackedMatrix> matrices;
  std::vector<Constant> constants;
  std::vector<PageLayout> kv_caches;

  size_t weight_bytes = 0;
  size_t buffer_bytes = 0;
  size_t input_bytes = 0;
  PerGroup<size_t> page_bytes;
  size_t logit_stride = 0;  // in floats
  size_t staging_width = 0;

  // Maxima over all ops, which size the runners' scratch.
  size_t table_width = 0;
  size_t columns = 0;
  size_t panel_bytes = 0;
  size_t expert_count = 0;
  size_t active_experts = 0;
  size_t head_size = 0;
  size_t head_count = 0;
  size_t latent_size = 0;
  size_t tile_bytes = 0;
};

Program compile(const Plan& plan, const Partition& partition, const Kernels& kernels, const BackendLimits& limits,
                bool repacks);

}  // namespace samovar::cpu
