#include "base/sizes.h"

#include <fmt/core.h>

namespace samovar {

std::string format_bytes(uint64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  if (bytes >= kGiB) return fmt::format("{:.2f} GiB", amount / kGiB);
  if (bytes >= kMiB) return fmt::format("{:.1f} MiB", amount / kMiB);
  if (bytes >= kKiB) return fmt::format("{:.1f} KiB", amount / kKiB);
  return fmt::format("{} B", bytes);
}

}  // namespace samovar
