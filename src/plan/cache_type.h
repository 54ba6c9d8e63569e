// The number formats in which keys and values can be cached. How a page lays them out is each back end's own affair.
#pragma once

#include <array>
#include <string_view>

namespace samovar {

enum class CacheType { f32, f16 };

inline constexpr std::array kCacheTypes{CacheType::f32, CacheType::f16};

std::string_view name_of(CacheType type);

// Throws, listing the choices, for an unknown name.
CacheType cache_type_named(std::string_view name);

}  // namespace samovar
