// Lets a ModelCheck read a safetensors model's small files (tokenizer, pooling config, chat templates) before anything
// is written to the cache.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"
#include "hub/hub.h"

namespace samovar::hub {

using SideFiles = std::map<std::string, std::string_view>;  // contents by path

// Writes `files` to a temporary folder while `check` runs. In errors, that folder's path is replaced with `repository`.
void check_with_side_files(Checkpoint headers, const SideFiles& files, const std::string& repository,
                           const ModelCheck& check);

}  // namespace samovar::hub
