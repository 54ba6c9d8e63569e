// Takes models out of the cache. A blob stays for as long as anything else links to it. Both return the bytes freed.
#pragma once

#include <cstdint>
#include <string_view>

#include "hub/cache.h"

namespace samovar::hub {

uint64_t remove_repository(RepositoryCache& cache);

// From every snapshot. Throws if `quant` names no cached model, or several.
uint64_t remove_variant(RepositoryCache& cache, std::string_view quant);

}  // namespace samovar::hub
