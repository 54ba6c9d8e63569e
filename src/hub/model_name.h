// A model's name as users write it. A parsed repository is safe to use in a path and in a URL.
#pragma once

#include <string>
#include <string_view>

namespace samovar::hub {

struct ModelName {
  std::string repository;  // "owner/name"
  std::string quant;       // a quant, a file's name or path, or empty for the default

  // "owner/name" or "owner/name:quant".
  static ModelName parse(std::string_view text);
  std::string text() const { return quant.empty() ? repository : repository + ':' + quant; }
};

bool is_repository_name(std::string_view text);

}  // namespace samovar::hub
