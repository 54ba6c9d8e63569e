// Brings one model from the hub into the cache. Nothing is written before the model has passed its check, and the
// cache's branch moves only once every file is whole, so an older revision stays usable until then.
#pragma once

#include <filesystem>

#include "hub/hub.h"
#include "hub/model_name.h"

namespace samovar::hub {

// How a file that is in the cache already is judged.
enum class Scrutiny { size, checksum };

std::filesystem::path download(const ModelName& name, const ModelCheck& check, Scrutiny scrutiny);

}  // namespace samovar::hub
