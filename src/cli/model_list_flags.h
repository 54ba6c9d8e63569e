// The flags that say which models a server offers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/model_flags.h"
#include "server/service/model_pool.h"

namespace samovar::cli {

class ModelListFlags {
 public:
  void declare(Command& command);

  // Downloads what is missing. Throws for a model that was named and cannot run; one in the folder is left out.
  // `check_template` throws for a model whose chat template is of no use.
  server::PoolOptions resolve(ModelOptions options, const ModelCheck& check_template) const;

  ModelSource first_source() const { return sources_.empty() ? ModelSource() : sources_.front(); }

 private:
  std::vector<ModelSource> sources_;
  std::optional<std::filesystem::path> folder_;
  std::optional<std::string> alias_;
  std::optional<std::string> default_name_;
  size_t most_loaded_ = server::PoolOptions().most_loaded;
};

}  // namespace samovar::cli
