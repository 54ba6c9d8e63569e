// Parses a model's name as users type or paste it. A parsed repository or revision is safe to use in a path or URL.
#pragma once

#include <string>
#include <string_view>

namespace samovar::hub {

constexpr std::string_view kMainBranch = "main";
constexpr std::string_view kLatest = "latest";  // Ollama's tag for a repository's default model
constexpr std::string_view kSafetensors = "safetensors";

struct ModelName {
  std::string repository;  // "owner/name"
  std::string quant;       // a quant, a file's name or path, "FOLDER/", or empty for the default
  std::string revision;    // a branch, tag or commit; empty for the main branch

  // Accepts "owner/name[@revision][:quant]", or the URL of the repository or of one of its folders or files.
  static ModelName parse(std::string_view text);

  // Formats the name as "owner/name[@revision][:quant]".
  std::string text() const;
};

bool is_repository_name(std::string_view text);

}  // namespace samovar::hub
