// Chooses the shaders that read a sequence's past: flash attention, and the recurrence of a state. Attention's f32
// shader and its cooperative matrix shader round differently, so a KV cache uses the same one in all steps.
#include <algorithm>
#include <bit>

#include "backends/vulkan/matrices.h"
#include "backends/vulkan/shader_kernels.h"

namespace samovar::gpu::vulkan {
namespace {

// Segment lengths in slots, and workgroup sizes, of the f32 shader and the cooperative matrix shader.
constexpr size_t kF32Segment = 256;
constexpr size_t kF32Lanes = 128;
constexpr size_t kCoopmatSegment = 128;
constexpr size_t kMaxCoopmatHead = 256;
constexpr size_t kMaxCoopmatQueries = 64;

AttentionPipeline f32_pipeline(const KvCacheLayout& layout, size_t queries, size_t task_queries) {
  const size_t tasks = divide_up(layout.values.padded_size / 4 * (queries / task_queries), kF32Lanes);
  return {{"flash_attention",
           {kF32Lanes, narrow(queries), kF32Segment, layout.keys.type, layout.values.type, narrow(task_queries),
            narrow(tasks)}},
          queries};
}

// Must agree with the shared arrays in flash_attention_coopmat.comp.
size_t shared_bytes_of(const KvCacheLayout& layout, size_t queries, size_t subgroups, const CoopmatShape& coopmat) {
  const size_t staged = queries * (4 * divide_up(layout.keys.padded_size, 32) + 1) + kCoopmatSegment * 5;
  const size_t scratch = std::max(subgroups * coopmat.m * (queries / 4 + 2), kCoopmatSegment * (queries / 8 | 1));
  return (staged + scratch) * kQuadBytes + (7 * queries + coopmat.m + coopmat.n) * sizeof(float);
}

// Chooses the number of subgroups so that each has at most 32 dimensions of the values, and at least a fragment of
// keys.
AttentionPipeline coopmat_attention_pipeline(const KvCacheLayout& layout, size_t queries, size_t lanes,
                                             const DeviceInfo& device) {
  const CoopmatShape& coopmat = device.float_coopmat.value();
  const size_t wanted =
      std::max(lanes / coopmat.subgroup_size, std::bit_ceil(divide_up(layout.values.padded_size, 32)));
  const size_t subgroups = std::min(wanted, kCoopmatSegment / coopmat.m);
  queries = std::max(queries, coopmat.n);
  while (queries > coopmat.n && shared_bytes_of(layout, queries, subgroups, coopmat) > device.shared_bytes)
    queries /= 2;
  const std::vector<uint> constants{narrow(subgroups * coopmat.subgroup_size),
                                    narrow(queries),
                                    kCoopmatSegment,
                                    layout.keys.type,
                                    layout.values.type,
                                    layout.keys.padded_size,
                                    layout.values.padded_size};
  return {coopmat_pipeline("flash_attention_coopmat", constants, coopmat), queries};
}

// Cooperative matrices take f16 operands, so they serve only cache types with no more range and precision than f16.
bool attention_uses_coopmat(const KvCache& kv_cache, const DeviceInfo& device) {
  const auto suits = [](const KvCacheSide& side) {
    return side.type != CacheType::f32 && side.type != CacheType::bf16 && side.size % 8 == 0 &&
           side.size <= kMaxCoopmatHead;
  };
  return device.float_coopmat && !kv_cache.is_latent && suits(kv_cache.keys) && suits(kv_cache.values);
}

}  // namespace

// Attention's lanes each read one key, and then each read some dimensions of the values. Both loads are coalesced.
KvCacheLayout ShaderKernels::lay_out(const KvCache& kv_cache, Group group, size_t& page_bytes) const {
  return append_to_page(kv_cache, group, CellOrder::cell_major, CellOrder::slot_major, page_bytes);
}

AttentionPipelines ShaderKernels::attention(const KvCache& kv_cache, const KvCacheLayout& layout, size_t gqa_ratio,
                                            const DeviceInfo& device) const {
  const size_t few = std::bit_ceil(gqa_ratio);
  if (!attention_uses_coopmat(kv_cache, device)) {
    const AttentionPipeline many = f32_pipeline(layout, 16, 4);
    return {kF32Segment, f32_pipeline(layout, std::min<size_t>(few, 8), 1), many, many};
  }
  // A software device takes minutes to compile the shader for more queries.
  const size_t queries = device.kind == DeviceInfo::Kind::software ? 16 : kMaxCoopmatQueries;
  const AttentionPipeline many = coopmat_attention_pipeline(layout, queries, 128, device);
  return {kCoopmatSegment, coopmat_attention_pipeline(layout, std::min<size_t>(few, 16), 256, device), many, many};
}

bool ShaderKernels::needs_finite_values(const KvCache& kv_cache, const DeviceInfo& device) const {
  return attention_uses_coopmat(kv_cache, device);
}

StatePipeline ShaderKernels::recur(const ops::Recur& op) const {
  return {{"recur", {narrow(divide_up(op.key_size, 4))}}, kStateLanes};
}

}  // namespace samovar::gpu::vulkan
