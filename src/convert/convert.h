// Writes a checkpoint as one GGUF file, which appears under its name only once it is whole and samovar can load it.
#pragma once

#include <filesystem>
#include <string>

#include "convert/file_type.h"
#include "convert/pending_file.h"
#include "plan/plan.h"

namespace samovar {

struct ConvertOptions {
  std::filesystem::path output;
  IfExists if_exists = IfExists::refuse;
  FileType file_type;
  std::string source_name;  // if empty, it comes from the path
  size_t thread_count = 1;
};

// The plan is the checkpoint's, and brings the cache's scales.
void convert_checkpoint(const Checkpoint& checkpoint, const Plan& plan, const ConvertOptions& options);

// Throws unless the output can be written, and would be found again under its name.
void check_output(const ConvertOptions& options);

}  // namespace samovar
