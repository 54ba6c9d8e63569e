// A program is a plan lowered for a Vulkan device: buffers, kernels (pipelines with their bindings), and stages that
// launch the kernels. Building one needs only the tensors' shapes and types, so a model's memory use and its
// unsupported ops are known before any weight is loaded.
//
// In decode, a transformer layer is nine rounds of kernels: norm; GEMVs (Q, K, V); RoPE and KV write; flash attention;
// merge; GEMV (output); norm; GEMV (gate, up); GEMV (down). Adding the residual and quantizing a matmul's input are
// fused into the epilogue of the kernel before.
#pragma once

#include <array>
#include <compare>
#include <functional>
#include <map>
#include <variant>
#include <vector>

#include "backends/vulkan/interface.h"
#include "backends/vulkan/matrices.h"
#include "backends/vulkan/page_layout.h"
#include "backends/vulkan/vulkan_backend.h"

namespace samovar::vulkan {

// Every program starts with these buffers. For each step, the host fills all but the last two (step_tables.h).
enum class BufferId : uint32_t {
  counts,
  rows,
  order,
  draft_rows,
  page_tables,
  decode_tiles,
  prefill_tiles,
  state_runs,
  replays,
  saves,
  nothing,  // for a binding that is not read
  pages,    // never bound; stands for all pages and states when dependencies between kernels are found
};

enum class KernelId : uint32_t {};

// Small weights, such as a norm's gain, as floats. The parts have equal sizes, and an absent part is zeros.
struct Constants {
  std::vector<std::optional<WeightId>> parts;
};

// The levels and the codebook of a block type.
struct LookupTables {
  BlockType type;
};

// Weight matrices. The buffer itself holds only the addresses of their pieces.
struct Matrices {
  std::vector<Projection> projections;
  MatrixLayout layout;
};

struct BufferPlan {
  size_t bytes = 0;
  std::variant<std::monostate, Constants, LookupTables, Matrices> content;  // monostate for scratch
};

struct Binding {
  BufferId buffer;
  bool is_written = false;
};

inline Binding written(BufferId buffer) { return {buffer, true}; }

// A shader with its specialization constants.
struct Pipeline {
  Shader shader;
  std::vector<uint> constants;

  bool operator<(const Pipeline& other) const {
    return std::tie(shader, constants) < std::tie(other.shader, other.constants);
  }
};

// Pads a shader's specialization constants up to kFirstCoopmatConstant, and appends the cooperative matrix's shape.
std::vector<uint> with_coopmat(std::vector<uint> constants, const CoopmatShape& coopmat);

struct Kernel {
  Pipeline pipeline;
  std::vector<Binding> bindings;  // from binding 1 on
  std::string name;               // shown in a profile
};

// The sizes of a step, rounded up. Command buffers are recorded for a shape, and serve every step that is no larger.
// Each size is 0, a power of two, or its limit.
struct StepShape {
  std::array<size_t, kCountKinds> counts{};
  size_t slots = 0;          // of the longest sequence
  size_t decode_tokens = 0;  // in the longest tile of a decode run

  bool operator<(const StepShape& other) const {
    return std::tie(counts, slots, decode_tokens) < std::tie(other.counts, other.slots, other.decode_tokens);
  }
};

// The size of a dispatch, in workgroups.
struct Grid {
  size_t x = 1;
  size_t y = 1;
  size_t z = 1;

  size_t size() const { return x * y * z; }
};

// One dispatch of a kernel, with its push constants.
struct Launch {
  KernelId kernel;
  Grid grid;
  std::vector<std::byte> arguments;

  template <class Arguments>
  Launch(KernelId what, const Arguments& with, Grid over) : kernel(what), grid(over) {
    static_assert(sizeof with <= kMaxArgumentBytes && sizeof(MatmulArguments) <= kFirstPiecesOffset);
    const auto bytes = std::as_bytes(std::span(&with, 1));
    arguments.assign(bytes.begin(), bytes.end());
  }
};

using Launches = std::vector<Launch>;
// A stage is an op or a part of one. It chooses the kernels and grids that suit a step's shape.
using Stage = std::function<Launches(const StepShape&)>;

// Rows that the host computes and uploads before a graph split, or downloads after it.
struct RowTransfer {
  struct Logits {};

  BufferId buffer;
  size_t width;
  uint count_index;
  std::variant<ops::Embed, RopeId, BoundaryTensor, Logits> what;
};

// The device's work for one graph split.
struct DeviceSplit {
  std::vector<RowTransfer> uploads;
  std::vector<Stage> stages;
  std::vector<RowTransfer> downloads;
};

struct Program {
  std::vector<BufferPlan> buffers;
  std::vector<Kernel> kernels;
  std::vector<DeviceSplit> splits;
  std::vector<Stage> replay_stages;                     // apply accepted draft tokens to the recurrent states
  std::vector<std::optional<KvCacheLayout>> kv_caches;  // by KvCacheId; empty for those of another partition
  PerGroup<size_t> page_bytes;
  size_t staging_width = 0;
  std::map<size_t, std::string> unsupported_ops;  // the reason, by op index

  size_t upload_bytes = 0;  // the most that one graph split needs, including the step's tables
  size_t download_bytes = 0;
};

Program compile(const Plan& plan, const BackendLimits& limits, const VulkanOptions& options);

}  // namespace samovar::vulkan
