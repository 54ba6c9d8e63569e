// The GGUF models that other programs have downloaded to folders of their own. samovar only ever reads them.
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

#include "hub/holdings.h"
#include "hub/model_name.h"

namespace samovar::hub {

// Always complete.
struct ForeignModel : Holding {
  std::string repository;
  std::string_view program;
};

// A folder that cannot be read is passed over.
std::vector<ForeignModel> foreign_models();

// Those of the name's repository. None for a revision other than main, since a file does not say which it is from.
std::vector<ForeignModel> foreign_models_of(const ModelName& name);

// The one that the name means outright.
std::optional<ForeignModel> find_foreign_model(const ModelName& name);

// Logs whose download it is, and returns its path.
std::filesystem::path use_foreign_model(const ForeignModel& model);

}  // namespace samovar::hub
