// How a user wants a model to run.
#pragma once

#include <filesystem>
#include <optional>

#include "engine/engine.h"
#include "formats/settings.h"
#include "models/pooling.h"
#include "runtime/cache_options.h"
#include "runtime/placement/memory_plan.h"
#include "runtime/ranks/rank_options.h"

namespace samovar {

enum class BackendKind { cpu, reference };

struct ModelOptions {
  std::optional<BlockType> quantize;
  CacheOptions cache;
  MemoryOptions memory;
  size_t thread_count = usable_core_count();
  size_t parallel = 1;
  BackendKind backend = BackendKind::cpu;
  DeviceOptions device;
  RankOptions ranks;
  std::optional<bool> repacks;  // without it, if the packed weights fit
  SpeculationOptions speculation{.looks_up = true};
  std::optional<std::filesystem::path> draft_model;
  Purpose purpose{Purpose::Kind::generation};
  bool ignores_unknown = false;         // settings and tensors
  bool is_draft = false;                // it gets tokens, and so splits no text
  Settings overrides{"--override-kv"};  // as Checkpoint::open takes them
};

}  // namespace samovar
