// Converts and quantizes a checkpoint into one GGUF file, and a folder's vision tower into an mmproj file beside it. A
// file gets its final name only once it is complete and samovar can load it.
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
  std::string source_name;  // recorded in the metadata; if empty, derived from the path
  size_t thread_count = 1;
  bool keeps_prediction = true;  // the model's multi-token prediction block
  bool keeps_tower = true;
};

// `plan` must have been built from `checkpoint`, with its prediction block if that is kept. It supplies the FP8 KV
// cache's scales. A tower that is kept must have been accepted by describe_vision().
void convert_checkpoint(const Checkpoint& checkpoint, const Plan& plan, const ConvertOptions& options);

// Whether the conversion writes an mmproj file too.
bool converts_tower(const Checkpoint& checkpoint, const ConvertOptions& options);

// Throws if the output cannot be created, or if its name would be mistaken for safetensors or a shard.
void check_output(const ConvertOptions& options);

}  // namespace samovar
