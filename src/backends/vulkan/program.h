// A plan as a device runs it: buffers, kernels that are bound to them, and stages that launch those. A program is made
// from headers alone, so it tells a model's memory, and what the device cannot do, before anything is loaded.
//
// For a lone token, a decoder layer is nine rounds of kernels: norm, GEMVs (Q, K, V), RoPE and remember, attend, merge,
// GEMV (output), norm, GEMV (gate, up), GEMV (down). Residuals are added, and inputs rounded, by the kernel before.
#pragma once

#include <array>
#include <compare>
#include <functional>
#include <map>
#include <variant>
#include <vector>

#include "backends/vulkan/interface.h"
#include "backends/vulkan/matrices.h"
#include "backends/vulkan/sheets.h"
#include "backends/vulkan/vulkan_backend.h"

namespace samovar::vulkan {

// Every program starts with these buffers. The host fills all but the last two for each step.
enum class BufferId : uint32_t {
  counts,
  rows,
  order,
  draft_rows,
  page_tables,
  short_run_bands,
  long_run_bands,
  state_runs,
  replays,
  saves,
  nothing,  // for a binding that is not read
  pages,    // never bound: it stands for all pages and states, where kernels must wait for each other
};

enum class KernelId : uint32_t {};

// Small weights as floats, one after the other in equal parts. An absent one is zeros.
struct Constants {
  std::vector<std::optional<WeightId>> parts;
};

// The levels and the codebook of a block type.
struct Tables {
  BlockType type;
};

// The buffer holds the addresses of their pieces.
struct Matrices {
  std::vector<Projection> projections;
  MatrixLayout layout;
};

struct BufferPlan {
  size_t bytes = 0;
  std::variant<std::monostate, Constants, Tables, Matrices> content;
};

struct Binding {
  BufferId buffer;
  bool is_written = false;
};

inline Binding written(BufferId buffer) { return {buffer, true}; }

struct Pipeline {
  Shader shader;
  std::vector<uint> constants;

  bool operator<(const Pipeline& other) const {
    return std::tie(shader, constants) < std::tie(other.shader, other.constants);
  }
};

// Fills a shader's constants up to kFirstTileConstant, and appends the tile's.
std::vector<uint> with_tile(std::vector<uint> constants, const TileShape& tile);

struct Kernel {
  Pipeline pipeline;
  std::vector<Binding> bindings;  // from 1 on
  std::string name;               // in a profile
};

// Commands are recorded for a shape, and serve every step that is no larger. Each figure is 0, a power of two or
// its limit.
struct StepShape {
  std::array<size_t, kCountKinds> counts{};
  size_t slots = 0;         // of the longest sequence
  size_t short_tokens = 0;  // in the longest band of a short run

  bool operator<(const StepShape& other) const {
    return std::tie(counts, slots, short_tokens) < std::tie(other.counts, other.slots, other.short_tokens);
  }
};

// In workgroups.
struct Grid {
  size_t x = 1;
  size_t y = 1;
  size_t z = 1;

  size_t size() const { return x * y * z; }
};

struct Launch {
  KernelId kernel;
  Grid grid;
  std::vector<std::byte> arguments;

  template <class Arguments>
  Launch(KernelId what, const Arguments& with, Grid over) : kernel(what), grid(over) {
    static_assert(sizeof with <= kMostArgumentBytes && sizeof(MatmulArguments) <= kFirstPiecesOffset);
    const auto bytes = std::as_bytes(std::span(&with, 1));
    arguments.assign(bytes.begin(), bytes.end());
  }
};

using Launches = std::vector<Launch>;
using Stage = std::function<Launches(const StepShape&)>;

// Rows that the host makes before a turn, or reads after it.
struct RowTransfer {
  struct Logits {};

  BufferId buffer;
  size_t width;
  uint counted;
  std::variant<ops::Embed, RopeId, BoundaryTensor, Logits> what;
};

struct DeviceTurn {
  std::vector<RowTransfer> uploads;
  std::vector<Stage> stages;
  std::vector<RowTransfer> downloads;
};

struct Program {
  std::vector<BufferPlan> buffers;
  std::vector<Kernel> kernels;
  std::vector<DeviceTurn> splits;
  std::vector<Stage> replay_stages;
  std::vector<std::optional<StoreLayout>> kv_caches;
  PerGroup<size_t> page_bytes;
  size_t staging_width = 0;
  std::map<size_t, std::string> obstacles;  // by op

  size_t upload_bytes = 0;  // the most of a turn, with the step's tables
  size_t download_bytes = 0;
};

Program compile(const Plan& plan, const BackendLimits& limits, const VulkanOptions& options);

}  // namespace samovar::vulkan
