// Which shader attends over a store, and with how many queries in a workgroup. A store has one shader for all steps,
// since the two round differently.
#pragma once

#include "backends/vulkan/program.h"

namespace samovar::vulkan {

struct AttentionPipeline {
  Pipeline pipeline;
  size_t queries;
};

struct AttentionPipelines {
  size_t segment_length;
  AttentionPipeline narrow;  // for a token's queries that share a stored head
  AttentionPipeline wide;
};

// Tiles take 16-bit floats, so they serve the cache types that have no more range and precision than those.
bool attends_on_tiles(const KvCache& kv_cache, const DeviceInfo& device);

// `sharers` query heads read each stored head.
AttentionPipelines attention_pipelines(const KvCache& kv_cache, const StoreLayout& layout, size_t sharers,
                                       const DeviceInfo& device);

}  // namespace samovar::vulkan
