// A plan as the CPU runs it: a list of stages, whose tasks the threads share, with every address worked out.
// A program is plain data made from headers alone, so it tells a model's memory before anything is loaded.
//
// A decoder layer becomes: rows (add, norm, round to 8 bits), products (Q, K, V), rows (RoPE), remember, attend, rows,
// product (output), rows, product (gate and up), rows, product (down). With experts, the last three become: product
// (router), rows (choose), routed rows, products (each expert's gate and up), routed rows, products (down).
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "plan/partition.h"

namespace samovar::cpu {

// Floats in scratch memory, with a row for each token of the step.
struct Buffer {
  size_t offset = 0;
  size_t stride = 0;  // in floats
};

// In the weights' memory, if the program repacks. Gate and up take turns panel by panel, which is the order in which
// they are read.
struct PackedMatrix {
  WeightId weight;
  size_t offset;
  size_t panel_stride;
  size_t strip_stride;
  std::optional<size_t> scales;  // their offset; they lie as [panel][tile of columns][row]
};

// A small weight, as floats in the weights' memory, column by column.
struct Constant {
  WeightId weight;
  size_t offset;
  size_t stride;  // in floats
};

// Ops that need nothing but their own row.
namespace row_ops {

struct Embed {
  ops::Embed op;
  std::optional<PackedMatrix> tied;  // without it, the table is read from the checkpoint
};

struct Add {
  Buffer other;
};

struct Gate {
  Activation activation;
  Buffer gates;
  bool is_one_number;
};

// Copies runs of values, in order.
struct Copy {
  size_t run_count;
  size_t size;
  size_t from;  // the first run's place, and the distance to the next
  size_t from_step;
  size_t to;
  size_t to_step;
};

// Copies the row to its place among the step's outputs.
struct Emit {};

// These copy the row from and to its place in the baton.
struct Take {
  size_t offset;
};

struct Give {
  size_t offset;
};

// For each head of a recurrence, the two factors of a RecurrenceTile.
struct Factors {
  size_t step_bias;
  size_t decay;
  std::optional<Buffer> rates;
};

struct Norm {
  ops::Norm op;
  std::optional<size_t> gain;
  std::optional<size_t> bias;
};

// The cosines and sines of the row's position.
struct Angles {
  RopeId table;
};

struct Rope {
  ops::Rope op;
  Buffer angles;
};

// Picks the row's experts from their scores. It has no result but the workspace's routing.
struct Choose {
  ops::Router op;
  std::optional<size_t> bias;
};

// Adds up the row's routed rows, each times its share, from the largest share down.
struct Combine {
  Buffer routed;
  size_t active;
};

// Makes the row an input of the next stage's products.
struct Prepare {
  WeightKernels kernels;
  size_t input;
};

}  // namespace row_ops

struct RowOp {
  std::variant<row_ops::Embed, row_ops::Add, ops::Scale, row_ops::Gate, row_ops::Copy, row_ops::Emit, row_ops::Take,
               row_ops::Give, row_ops::Factors, row_ops::Norm, row_ops::Angles, row_ops::Rope, row_ops::Choose,
               row_ops::Combine, row_ops::Prepare>
      kind;
  Rows rows;
  size_t width;
  Buffer in;
  Buffer out;
};

struct RowStage {
  std::vector<RowOp> ops;
};

// Prepares the inputs of experts' products. There is a routed row for each row and active expert, grouped by expert.
struct RoutedStage {
  std::vector<row_ops::Prepare> forms;
  Rows rows;
  size_t active;
  size_t width;
  Buffer in;
  bool gathers;  // `in` has the step's rows, and not yet routed ones
};

struct Operand {
  PackedMatrix matrix;
  WeightKernels kernels;
  size_t input;  // offset in the inputs' memory
  std::optional<size_t> bias;
};

struct Product {
  Operand main;
  std::optional<Operand> multiplier;
  Activation activation;
  float limit;
  Rows rows;
  size_t columns;
  size_t panel_count;
  std::optional<Buffer> out;     // without it, the logits
  std::optional<size_t> expert;  // then it works on that one's routed rows
};

// Products of which none needs another's result.
struct ProductStage {
  std::vector<Product> products;
};

// A store's part of each page: for each head, a sheet of keys and then, unless it is a latent, one of values.
struct StoreLayout {
  KvCache kv_cache;
  Group group;
  CacheKernels keys;
  CacheKernels values;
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

struct AttendStage {
  ops::Attention op;
  Rows rows;
  Buffer queries;
  Buffer out;
  std::optional<size_t> sinks;
};

struct StateInput {
  Buffer buffer;
  size_t width;
  Buffer journal;  // keeps a step's tentative rows until the next
};

// A convolution of its one input, or a recurrence on queries, keys, values and factors.
struct StateStage {
  std::variant<ops::Convolve, ops::Recur> op;
  std::vector<StateInput> inputs;
  Buffer out;
  Constant taps;
  std::optional<size_t> bias;  // for a recurrence, what it skips
  size_t offset;               // in a page of states
  size_t tile_count;
  size_t tile_bytes;
};

using Stage = std::variant<RowStage, RoutedStage, ProductStage, KvWriteStage, AttendStage, StateStage>;

struct Program {
  bool repacks = true;  // if not, each panel is packed from the checkpoint whenever it is needed
  std::vector<Stage> stages;
  std::vector<size_t> turn_ends;  // in stages
  std::vector<PackedMatrix> matrices;
  std::vector<Constant> constants;
  std::vector<StoreLayout> kv_caches;

  size_t weight_bytes = 0;
  size_t buffer_bytes = 0;
  size_t input_bytes = 0;
  PerGroup<size_t> page_bytes;
  size_t logit_stride = 0;  // in floats
  size_t staging_width = 0;

  // The most that any op has.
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

Program compile(const Plan& plan, const Partition& share, const Kernels& kernels, const BackendLimits& limits,
                bool repacks);

}  // namespace samovar::cpu
