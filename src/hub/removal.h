// Removes models from the cache. A blob is kept while anything else links to it. Both functions return the bytes freed.
#pragma once

#include <cstdint>

#include "hub/cache.h"
#include "hub/model_name.h"

namespace samovar::hub {

uint64_t remove_repository(RepositoryCache& cache);

// Removes the quant from every snapshot of the name's revision, or all of that revision's models if the name has no
// quant. Throws if the name matches no cached model, or its quant matches several.
uint64_t remove_variant(RepositoryCache& cache, const ModelName& name);

}  // namespace samovar::hub
