// Identifies a model by the SHA-256 of its weight files.
#pragma once

#include <string>

#include "formats/checkpoint.h"

namespace samovar {

// Reads the whole file on every call.
std::string file_sha256(const MappedFile& file);

// For a single file, what sha256sum prints. For shards, the SHA-256 of their hashes, one on each line. Each file is
// read only once: its hash is cached on disk until the file changes.
std::string weights_sha256(const Checkpoint& checkpoint);

}  // namespace samovar
