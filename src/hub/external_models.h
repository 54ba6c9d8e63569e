// Finds the GGUF models that other programs have downloaded to their own folders. samovar only reads them.
//
//   llama.cpp   models--OWNER--NAME/snapshots/COMMIT/PATH, as in the Hugging Face cache
//               OWNER_NAME_PATH, with each slash an underscore, beside a manifest=OWNER=NAME=TAG.json that gives PATH
//   LM Studio   OWNER/NAME/PATH
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/local_models.h"
#include "hub/model_name.h"

namespace samovar::hub {

// Only complete downloads are reported.
struct ExternalModel : LocalModel {
  std::string repository;
  std::string_view program;
  std::optional<std::filesystem::path> projector;  // counts towards `size`
};

// Folders that cannot be read are skipped.
std::vector<ExternalModel> external_models();

// The models from the name's repository. Empty for any revision but main, since the files do not record their revision.
std::vector<ExternalModel> external_models_of(const ModelName& name);

// The model that matches the name exactly, if there is just one.
std::optional<ExternalModel> find_external_model(const ModelName& name);

// Logs which program downloaded the model, and returns its path.
std::filesystem::path use_external_model(const ExternalModel& model);

}  // namespace samovar::hub
