// The user's options for the KV cache (element types and FP8 scales), and how they are applied to a plan.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "plan/plan.h"

namespace samovar {

struct CacheOptions {
  CacheType key_type = CacheType::f16;
  CacheType value_type = CacheType::f16;
  std::string f16_layers;                       // layers that stay in f16, such as "0,3-5,-1"; -1 is the last
  std::optional<std::filesystem::path> scales;  // a file from `samovar calibrate`, in place of the checkpoint's scales
};

// Sets the types and scales of each layer's KV cache. Throws for options that the model cannot use.
void apply_cache_options(const CacheOptions& options, Plan& plan);

// The FP8 scales of these KV caches, as the JSON that --cache-scales reads.
std::string scales_file_text(std::span<const KvCache> kv_caches);

// Whether the file starts like the output of scales_file_text().
bool is_scales_file(const std::filesystem::path& path);

}  // namespace samovar
