// A picture's rows in the disk cache. They are kept as notes, and so are encrypted, kept apart for each tenant, evicted
// and cleared like its pages. Both calls wait for the disk, so the engine's thread must not make them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cache/disk/store.h"

namespace samovar {

// Empty unless all `count` floats are there.
std::vector<float> read_stored_rows(const disk::SharedLease& lease, const std::string& name, size_t count);

// Rows that are stored already only have their time of last use renewed.
void store_rows(const disk::SharedLease& lease, const std::string& name, std::span<const float> rows);

}  // namespace samovar
