// The number formats in which keys and values can be cached. How a page lays them out is each back end's own affair.
#pragma once

#include <array>
#include <string_view>

namespace samovar {

enum class CacheType { f32, f16, bf16, f8_e4m3, q8_0, q5_0, q4_0 };

inline constexpr std::array kCacheTypes{CacheType::f32,  CacheType::f16,  CacheType::bf16, CacheType::f8_e4m3,
                                        CacheType::q8_0, CacheType::q5_0, CacheType::q4_0};

constexpr bool is_integer(CacheType type) { return type >= CacheType::q8_0; }

std::string_view name_of(CacheType type);

// llama.cpp's other names give the nearest type, with a log line. Throws, listing the choices, for an unknown name.
CacheType cache_type_named(std::string_view name);

}  // namespace samovar
