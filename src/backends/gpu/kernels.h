// The interface of an API's kernels: how they want weights and pages laid out, and how they tile the heavy ops. These
// choices follow the hardware, so each API makes its own. None of them needs an open device.
//
// The other kernels work row by row, and are alike on all devices. The files named *_stages.cpp launch them by name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/builder.h"

namespace samovar::gpu {

// The MoE router's result. A routed row is one pair of a token and one of its active experts.
struct Routes {
  BufferId choices;  // [token][active expert] of ExpertChoice
  BufferId lists;    // the routed rows of each expert; filled only for a GEMM
  RoutingArguments arguments;

  // Whether to use a GEMV. With so few routed rows, most experts would run a whole GEMM for a single row.
  bool are_few(const StepShape& step) const {
    const size_t rows = step.counts[arguments.count_index];
    return rows <= 1 || rows * arguments.active_count <= size_t{2} * arguments.expert_count;
  }
};

// Matrices of one type and shape: a single one, or one for each expert. In a gated unit, the up matrices (the plan's
// multipliers) may follow the gate matrices.
struct Matmul {
  const Weight* weight;  // the first matrix
  bool has_bias;
  std::string name;
  Packing packing;
  BufferId pieces;
  BufferId inputs;  // quantized if the weights are
  uint rows_per_input;
  std::optional<Routes> routes;
};

// Buffers for packing weights. Each thread needs its own.
struct PackingScratch {
  WeightReader reader;
  std::vector<std::byte> row;
};

struct AttentionPipeline {
  Pipeline pipeline;
  size_t queries;                // in each workgroup
  bool rereads_queries = false;  // for each segment
};

// All of them give a query the same bits.
struct AttentionPipelines {
  size_t segment_length;
  AttentionPipeline few_queries;   // sized for one token's query heads that share a KV head
  AttentionPipeline some_queries;  // for a token with its drafts, or a short chunk of a prompt
  AttentionPipeline many_queries;  // for prefill
};

struct StatePipeline {
  Pipeline pipeline;
  size_t values;  // dimensions of the values that a workgroup takes
};

class Kernels {
 public:
  virtual ~Kernels() = default;

  // ---- Layouts and packing ----

  // If the kernels cannot read the matrix, a clause that says why.
  virtual std::optional<std::string> why_unreadable(const Weight& matrix) const = 0;
  // A piece has at most `piece_bytes`, or else one panel.
  virtual Packing packing_of(const Weight& matrix, bool has_bias, size_t piece_bytes) const = 0;
  virtual void pack_panel(const Plan& plan, const Projection& projection, size_t panel, std::span<std::byte> out,
                          PackingScratch& scratch) const = 0;
  // The tables in which the kernels look up a block type's codes. Empty if there are none.
  virtual std::vector<uint> lookup_tables(BlockType type) const = 0;
  // Places the KV cache at the end of a page that has `page_bytes` so far, and adds its size to `page_bytes`.
  virtual KvCacheLayout lay_out(const KvCache& kv_cache, Group group, size_t& page_bytes) const = 0;

  // ---- Lowering ----

  // The GEMV, for few tokens. The stage launches nothing if a step has too many, and the GEMM then gives the same bits.
  // With `activated`, it computes that whole Linear, and `matmul` holds all its matrices.
  virtual Stage gemv(Builder& builder, const Matmul& matmul, const Target& target,
                     const ops::Linear* activated) const = 0;
  // The GEMM, for many tokens. It multiplies by the main matrices, or with `takes_multipliers` by the up matrices.
  virtual Stage gemm(Builder& builder, const Matmul& matmul, const Target& target, bool takes_multipliers) const = 0;
  // Looks up rows in a table that is packed as a matrix.
  virtual Stage embed(Builder& builder, const Matmul& table, const Target& target, const ops::Embed& op) const = 0;

  // `gqa_ratio` is the number of query heads for each KV head.
  virtual AttentionPipelines attention(const KvCache& kv_cache, const KvCacheLayout& layout, size_t gqa_ratio,
                                       const DeviceInfo& device) const = 0;
  // Whether attention multiplies masked values by zero, so that the KV write must store only finite ones.
  virtual bool needs_finite_values(const KvCache& kv_cache, const DeviceInfo& device) const = 0;
  virtual StatePipeline recur(const ops::Recur& op) const = 0;
};

}  // namespace samovar::gpu
