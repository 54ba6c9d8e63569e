// Prompts that ask a code model to fill in the middle of a file.
#pragma once

#include <string>
#include <vector>

#include "server/service/served_model.h"

namespace samovar::server {

struct Infill {
  struct File {
    std::string name;
    std::string text;
  };

  std::string prefix;
  std::string suffix;
  std::vector<File> other_files;
};

// Sets the order's prompt and adds to its end tokens. Throws if the model has no tokens for this.
void order_infill(const Infill& infill, const ServedModel& served, Order& order);

}  // namespace samovar::server
