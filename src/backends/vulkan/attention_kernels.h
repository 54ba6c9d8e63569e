// Chooses the flash attention shader for a KV cache, and the number of queries in a workgroup. The f32 shader and the
// cooperative matrix shader round differently, so a KV cache uses the same one in all steps.
#pragma once

#include "backends/vulkan/program.h"

namespace samovar::vulkan {

struct AttentionPipeline {
  Pipeline pipeline;
  size_t queries;  // in each workgroup
};

struct AttentionPipelines {
  size_t segment_length;
  AttentionPipeline few_queries;  // sized for one token's query heads that share a KV head
  AttentionPipeline many_queries;
};

// Cooperative matrices take f16 operands, so they serve only cache types with no more range and precision than f16.
bool attention_uses_coopmat(const KvCache& kv_cache, const DeviceInfo& device);

// `gqa_ratio` is the number of query heads for each KV head.
AttentionPipelines attention_pipelines(const KvCache& kv_cache, const KvCacheLayout& layout, size_t gqa_ratio,
                                       const DeviceInfo& device);

}  // namespace samovar::vulkan
