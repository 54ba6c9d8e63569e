// The user's choices for the cache, applied to a plan's stores.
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
  std::string f16_layers;                       // such as "0,3-5,-1"; negative numbers count from the end
  std::optional<std::filesystem::path> scales;  // a file from `samovar calibrate`, in place of the checkpoint's scales
};

void apply_cache_options(const CacheOptions& options, Plan& plan);

// The text of a file that holds these stores' FP8 scales.
std::string scales_file_text(std::span<const KvCache> kv_caches);

// Whether the file begins as such a text does.
bool is_scales_file(const std::filesystem::path& path);

}  // namespace samovar
