// Everything that a user can choose about how one model runs. The command line and the C API fill this in.
#pragma once

#include <filesystem>
#include <optional>

#include "base/thread_placement.h"
#include "engine/engine.h"
#include "formats/settings.h"
#include "models/pooling.h"
#include "models/vision/vision_model.h"
#include "runtime/cache_options.h"
#include "runtime/placement/device_options.h"
#include "runtime/placement/memory_plan.h"
#include "runtime/ranks/rank_options.h"

namespace samovar {

enum class BackendKind { cpu, reference };

// Whether to draft with a multi-token prediction block. Where one cannot be used, `automatic` goes on without it.
enum class Prediction { off, automatic, required };

struct VisionOptions {
  bool is_on = true;                               // if not, pictures are refused, and take no memory
  std::optional<std::filesystem::path> projector;  // an mmproj file; a folder has its own tower
  bool is_required = false;                        // if not, a tower that cannot be used is left out, with a note
  bool may_use_gpu = true;
  PictureLimits limits;
};

struct ModelOptions {
  std::optional<BlockType> quantize;
  CacheOptions cache;
  MemoryOptions memory;
  size_t thread_count = usable_core_count();
  NumaMode numa = NumaMode::automatic;
  size_t parallel = 1;
  BackendKind backend = BackendKind::cpu;
  DeviceOptions device;
  RankOptions ranks;
  std::optional<bool> repacks;  // default: repack if the packed weights fit in memory
  SpeculationOptions speculation{.prompt_lookup = true};
  Prediction prediction = Prediction::off;
  std::optional<std::filesystem::path> draft_model;  // or a file with only a prediction block
  VisionOptions vision{.is_on = false};
  Purpose purpose{Purpose::Kind::generation};
  bool ignores_unknown = false;         // accept settings and tensors that the family does not read
  bool is_draft = false;                // a draft model never tokenizes, so its pre-tokenizer is not checked
  Settings overrides{"--override-kv"};  // replace the checkpoint's own settings

  // Threads beyond the usable cores would only be time-sliced, so there may be fewer than `thread_count`.
  ThreadPlacement thread_placement() const {
    return place_threads(read_topology(), {thread_count, numa, device.local_rank, device.local_rank_count});
  }
};

}  // namespace samovar
