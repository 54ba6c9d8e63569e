// Names a model by the content of its weights.
#pragma once

#include <string>

#include "formats/checkpoint.h"

namespace samovar {

// Reads it whole, each time.
std::string file_sha256(const MappedFile& file);

// What sha256sum prints for a single file. For shards, the SHA-256 of their own, each on a line. A file is read whole
// once; its hash is remembered for as long as it does not change.
std::string weights_sha256(const Checkpoint& checkpoint);

}  // namespace samovar
