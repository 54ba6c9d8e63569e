#include "runtime/cache_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <fstream>

#include "base/error.h"
#include "base/remedy.h"
#include "base/text_file.h"
#include "formats/settings.h"

namespace samovar {
namespace {

constexpr std::string_view kScalesKey = "samovar_cache_scales";
constexpr int64_t kScalesVersion = 1;

// Parses a list such as "0,3-5,-1" into one flag for each layer.
std::vector<bool> parse_layer_list(std::string_view list, size_t layer_count) {
  std::vector<bool> chosen(layer_count);
  std::string_view rest = list;
  const auto refuse = [&] {
    fail("--cache-f16-layers is '{}'. Give layers from 0 to {}, or from -1 for the last, as in 0,3-5,-1.", list,
         layer_count - 1);
  };
  const auto skip = [&](char mark) {
    if (!rest.starts_with(mark)) return false;
    rest.remove_prefix(1);
    return true;
  };
  const auto read_layer = [&] {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
    const size_t layer = number < 0 ? layer_count + number : number;
    if (error != std::errc() || layer >= layer_count) refuse();
    rest.remove_prefix(end - rest.data());
    return layer;
  };
  while (!rest.empty()) {
    const size_t first = read_layer();
    const size_t last = skip('-') ? read_layer() : first;
    if (last < first || !(rest.empty() || skip(','))) refuse();
    std::fill(chosen.begin() + first, chosen.begin() + last + 1, true);
  }
  return chosen;
}

void read_scales(const std::filesystem::path& path, std::span<KvCache> kv_caches) {
  const Settings file = Settings::from_json(path.string(), read_text_file(path));
  if (file.integer(kScalesKey) != kScalesVersion) {
    fail("{} is not a file of cache scales that this samovar reads. Make one with 'samovar calibrate'.", file.source());
  }
  for (const auto& [key, side] : {std::pair{"keys", &KvCache::keys}, std::pair{"values", &KvCache::values}}) {
    const Settings::Reals* scales = file.reals(key);
    if (scales == nullptr || scales->size() != kv_caches.size() || !std::ranges::all_of(*scales, is_usable_scale)) {
      fail(
          "{} does not hold a positive scale for the {} of each of this model's {} layers with a cache. Run 'samovar "
          "calibrate' on it.",
          file.source(), key, kv_caches.size());
    }
    for (size_t layer = 0; layer < kv_caches.size(); ++layer)
      (kv_caches[layer].*side).fp8_scale = static_cast<float>((*scales)[layer]);
  }
}

}  // namespace

void apply_cache_options(const CacheOptions& options, Plan& plan) {
  std::vector<bool> in_f16 = parse_layer_list(options.f16_layers, plan.layer_count);
  in_f16.push_back(false);  // a prediction block's layer
  for (KvCache& kv_cache : plan.kv_caches) {
    kv_cache.keys.type = in_f16[kv_cache.layer] ? CacheType::f16 : options.key_type;
    kv_cache.values.type = in_f16[kv_cache.layer] ? CacheType::f16 : options.value_type;
    if (kv_cache.is_latent && options.key_type != options.value_type) {
      fail("This model caches one latent for its keys and values, so it cannot be {} and {}. Give {} the same type.",
           name_of(options.key_type), name_of(options.value_type),
           remedy("-ctk and -ctv", "'key_type' and 'value_type'"));
    }
  }
  if (!options.scales) return;
  if (options.key_type != CacheType::f8_e4m3 && options.value_type != CacheType::f8_e4m3) {
    fail("Only an f8_e4m3 cache has scales. Add -ctk f8_e4m3 or -ctv f8_e4m3, or leave out --cache-scales.");
  }
  const size_t own_count = plan.draft_pass ? plan.draft_pass->first_kv_cache : plan.kv_caches.size();
  read_scales(*options.scales, std::span(plan.kv_caches).first(own_count));
  for (KvCache& view : plan.kv_caches) {
    if (!view.view_of) continue;
    view.keys = plan[*view.view_of].keys;
    view.values = plan[*view.view_of].values;
  }
}

std::string scales_file_text(std::span<const KvCache> kv_caches) {
  const auto list = [&](KvCacheSide KvCache::*side) {
    std::vector<float> scales;
    for (const KvCache& kv_cache : kv_caches) scales.push_back((kv_cache.*side).fp8_scale);
    return fmt::format("[{:.8e}]", fmt::join(scales, ", "));
  };
  return fmt::format("{{\n  \"{}\": {},\n  \"keys\": {},\n  \"values\": {}\n}}\n", kScalesKey, kScalesVersion,
                     list(&KvCache::keys), list(&KvCache::values));
}

bool is_scales_file(const std::filesystem::path& path) {
  std::string start(64, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start.find(kScalesKey) != std::string::npos;
}

}  // namespace samovar
