// Takes models out of the cache. A blob stays for as long as anything else links to it. Both return the bytes freed.
#pragma once

#include <cstdint>

#include "hub/cache.h"
#include "hub/model_name.h"

namespace samovar::hub {

uint64_t remove_repository(RepositoryCache& cache);

// From every snapshot of the name's revision. Without a quant, all of that revision's models go. Throws if the name
// means no cached model, or its quant several.
uint64_t remove_variant(RepositoryCache& cache, const ModelName& name);

}  // namespace samovar::hub
