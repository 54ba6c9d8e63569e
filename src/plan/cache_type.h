// The number formats in which a KV cache can hold keys and values. Each back end chooses its own page layout for them.
#pragma once

#include <array>
#include <string_view>

namespace samovar {

enum class CacheType { f32, f16, bf16, f8_e4m3, q8_0, q5_0, q4_0 };

inline constexpr std::array kCacheTypes{CacheType::f32,  CacheType::f16,  CacheType::bf16, CacheType::f8_e4m3,
                                        CacheType::q8_0, CacheType::q5_0, CacheType::q4_0};

constexpr bool is_integer(CacheType type) { return type >= CacheType::q8_0; }

std::string_view name_of(CacheType type);

// For a cache type that only llama.cpp has, returns the nearest one and logs a warning. For an unknown name, throws an
// error that lists the choices.
CacheType cache_type_named(std::string_view name);

}  // namespace samovar
