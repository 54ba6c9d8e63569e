// A program is a plan lowered for a GPU: buffers, kernels (pipelines with their bindings), and stages that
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

#include "backends/gpu/gpu_backend.h"
#include "backends/gpu/kernel_interface.h"
#include "backends/gpu/page_layout.h"

namespace samovar::gpu {

// Every program starts with these buffers. For each step, the host fills all but the last two (step_tables.h).
enum class BufferId : uint32_t {
  counts,
  rows,
  tokens,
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

// A table that is known without the weights, such as a block type's codebook.
using Words = std::vector<uint>;

// How a matrix is cut up on the device. A panel is kPanelRows rows. A piece is a stretch
// of panels, with an address of its own.
struct Packing {
  size_t panel_bytes;
  size_t panel_count;
  size_t piece_panels;  // the last piece may have fewer

  size_t bytes() const { return panel_bytes * panel_count; }
  size_t piece_count() const { return divide_up(panel_count, piece_panels); }
  size_t piece_bytes(size_t piece) const {
    return panel_bytes * std::min(piece_panels, panel_count - piece * piece_panels);
  }
};

// Weight matrices. The buffer itself holds only the addresses of their pieces.
struct Matrices {
  std::vector<Projection> projections;
  Packing packing;
};

struct BufferPlan {
  size_t bytes = 0;
  std::variant<std::monostate, Constants, Words, Matrices> content;  // monostate for scratch
};

struct Binding {
  BufferId buffer;
  bool is_written = false;
};

inline Binding written(BufferId buffer) { return {buffer, true}; }

// A kernel's code, with constants that are the same in all its launches. Vulkan compiles it for them.
struct Pipeline {
  std::string name;
  std::vector<uint> constants;
  size_t subgroup_size = 0;  // 0 if any will do
  size_t shared_bytes = 0;   // shared memory that the kernel needs beyond what it declares

  bool operator<(const Pipeline& other) const {
    return std::tie(name, constants, subgroup_size) < std::tie(other.name, other.constants, other.subgroup_size);
  }
};

struct Kernel {
  Pipeline pipeline;
  std::vector<Binding> bindings;  // from binding 1 on
  std::string name;               // shown in a profile
};

// The sizes of a step, rounded up. Graphs are recorded for a shape, and serve every step that is no larger.
// Each size is 0, a power of two, or its limit.
struct StepShape {
  std::array<size_t, kCountKinds> counts{};
  size_t slots = 0;          // of the longest sequence
  size_t decode_tokens = 0;  // in the longest tile of a decode run
  bool selects_top = false;  // only the top logits go to the host
  bool has_media = false;    // some rows are a picture's

  bool operator<(const StepShape& other) const {
    return std::tie(counts, slots, decode_tokens, selects_top, has_media) <
           std::tie(other.counts, other.slots, other.decode_tokens, other.selects_top, other.has_media);
  }
};

// The size of a dispatch, in workgroups.
struct Grid {
  size_t x = 1;
  size_t y = 1;
  size_t z = 1;

  size_t size() const { return x * y * z; }
};

// One dispatch of a kernel.
struct Launch {
  KernelId kernel;
  Grid grid;
  Work work;
  std::vector<std::byte> arguments;
  // A long launch is cut along y, and if that is not enough along x, unless its workgroups loop over that axis. A
  // part's workgroups are numbered from `first`.
  bool loops_over_x = false;
  Grid first{0, 0, 0};

  template <class Arguments>
  Launch(KernelId what, const Arguments& with, Grid over, Work doing) : kernel(what), grid(over), work(doing) {
    static_assert(sizeof with <= kMaxArgumentBytes);
    const auto bytes = std::as_bytes(std::span(&with, 1));
    arguments.assign(bytes.begin(), bytes.end());
  }
};

// The work of a kernel that does little arithmetic.
inline Work moving(size_t bytes) { return {static_cast<double>(bytes)}; }

using Launches = std::vector<Launch>;
// A stage is an op or a part of one. It chooses the kernels and grids that suit a step's shape.
using Stage = std::function<Launches(const StepShape&)>;

// Rows that the host uploads before a graph split, or downloads after it.
struct RowTransfer {
  struct Logits {
    bool are_top;  // a step downloads either all logits or the top ones
  };
  struct Hidden {};  // a draft pass's input, or Logits::hidden

  BufferId buffer;
  size_t width;
  uint count_index;
  // For a ReadMedia, the buffer gets only the step's media rows, one after another.
  std::variant<ops::Embed, ops::ReadMedia, BoundaryTensor, Logits, Hidden> what;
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
  size_t layer_count = 0;  // of the whole model
  size_t staging_width = 0;
  std::array<bool, 2> can_select_top{};           // by Pass
  Communicator* communicator = nullptr;           // does the launches that are named kAllGather
  std::map<size_t, std::string> unsupported_ops;  // the reason, by op index

  size_t upload_bytes = 0;  // the most that one graph split needs, including the step's tables
  size_t download_bytes = 0;
};

Program compile(const Plan& plan, const BackendLimits& limits, const GpuOptions& options);

}  // namespace samovar::gpu
