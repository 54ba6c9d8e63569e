// Lets a check read a safetensors model's tokenizer, pooling and templates before anything enters the cache.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"
#include "hub/hub.h"

namespace samovar::hub {

using SideFiles = std::map<std::string, std::string_view>;  // contents by path

// The files lie in a temporary folder while `check` runs. Its errors name `repository` in that folder's place.
void check_with_side_files(Checkpoint headers, const SideFiles& files, const std::string& repository,
                           const ModelCheck& check);

}  // namespace samovar::hub
