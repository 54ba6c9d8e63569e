#include "backends/vulkan/attention_kernels.h"

#include <algorithm>
#include <bit>

namespace samovar::vulkan {
namespace {

constexpr size_t kFloatSegment = 256;
constexpr size_t kFloatLanes = 128;
constexpr size_t kTileSegment = 128;
constexpr size_t kLargestTileHead = 256;
constexpr size_t kMostTileQueries = 64;

AttentionPipeline in_floats(const StoreLayout& layout, size_t queries, size_t mixed) {
  const size_t tasks = divide_up(layout.values.padded_size / 4 * (queries / mixed), kFloatLanes);
  return {{Shader::attend,
           {kFloatLanes, narrow(queries), kFloatSegment, layout.keys.type, layout.values.type, narrow(mixed),
            narrow(tasks)}},
          queries};
}

// As attend_tiles.comp declares it.
size_t shared_bytes_of(const StoreLayout& layout, size_t queries, size_t subgroups, const TileShape& tile) {
  const size_t staged = queries * (4 * divide_up(layout.keys.padded_size, 32) + 1) + kTileSegment * 5;
  const size_t exchanged = std::max(subgroups * tile.m * (queries / 4 + 2), kTileSegment * (queries / 8 | 1));
  return (staged + exchanged) * kQuadBytes + (7 * queries + tile.m + tile.n) * sizeof(float);
}

// A subgroup has at most 32 dimensions of the values, and at least a tile of keys.
AttentionPipeline on_tiles(const StoreLayout& layout, size_t queries, size_t lanes, const DeviceInfo& device) {
  const TileShape& tile = device.float_tile.value();
  const size_t wanted = std::max(lanes / tile.subgroup_size, std::bit_ceil(divide_up(layout.values.padded_size, 32)));
  const size_t subgroups = std::min(wanted, kTileSegment / tile.m);
  queries = std::max(queries, tile.n);
  while (queries > tile.n && shared_bytes_of(layout, queries, subgroups, tile) > device.shared_bytes) queries /= 2;
  const std::vector<uint> constants{narrow(subgroups * tile.subgroup_size),
                                    narrow(queries),
                                    kTileSegment,
                                    layout.keys.type,
                                    layout.values.type,
                                    layout.keys.padded_size,
                                    layout.values.padded_size};
  return {{Shader::attend_tiles, with_tile(constants, tile)}, queries};
}

}  // namespace

bool attends_on_tiles(const KvCache& kv_cache, const DeviceInfo& device) {
  const auto suits = [](const KvCacheSide& side) {
    return side.type != CacheType::f32 && side.type != CacheType::bf16 && side.size % 8 == 0 &&
           side.size <= kLargestTileHead;
  };
  return device.float_tile && !kv_cache.is_latent && suits(kv_cache.keys) && suits(kv_cache.values);
}

AttentionPipelines attention_pipelines(const KvCache& kv_cache, const StoreLayout& layout, size_t sharers,
                                       const DeviceInfo& device) {
  const size_t few = std::bit_ceil(sharers);
  if (!attends_on_tiles(kv_cache, device))
    return {kFloatSegment, in_floats(layout, std::min<size_t>(few, 8), 1), in_floats(layout, 16, 4)};
  // A software device takes minutes to compile the tiles of more queries.
  const size_t many = device.kind == DeviceInfo::Kind::software ? 16 : kMostTileQueries;
  return {kTileSegment, on_tiles(layout, std::min<size_t>(few, 16), 256, device), on_tiles(layout, many, 128, device)};
}

}  // namespace samovar::vulkan
