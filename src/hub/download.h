// Downloads one model from the hub into the cache. Nothing is written to the cache until the model has passed its
// check. The branch's ref is updated only once every file is complete, so an older revision stays usable until then.
#pragma once

#include <filesystem>

#include "hub/hub.h"
#include "hub/model_name.h"

namespace samovar::hub {

// How to verify a file that is already in the cache.
enum class Verification { size, checksum };

std::filesystem::path download(const ModelName& name, const ModelCheck& check, Verification verification);

// Downloads what prediction_file_in() chooses, if anything.
std::optional<std::filesystem::path> download_prediction_file(const ModelName& name);

// Downloads only the model's projector, if it has one, or for safetensors the image processor's settings.
void download_vision_files(const ModelName& name, Verification verification);

}  // namespace samovar::hub
