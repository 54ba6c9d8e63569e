// Byte units, rounding of sizes, and human-readable formatting of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace samovar {

constexpr size_t kKiB = size_t{1} << 10;
constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kGiB = size_t{1} << 30;

constexpr size_t divide_up(size_t count, size_t step) { return count / step + (count % step != 0 ? 1 : 0); }
constexpr size_t round_up(size_t count, size_t step) { return divide_up(count, step) * step; }

// "512 B", "90.0 MiB", "1.25 GiB".
std::string format_bytes(uint64_t bytes);

}  // namespace samovar
