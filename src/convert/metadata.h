// The metadata of a converted file.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "formats/gguf_writer.h"
#include "models/gguf_view.h"

namespace samovar {

// The view's settings, and the folder's name, sampling defaults, tokenizer and chat templates.
GgufMetadata metadata_of_folder(const Checkpoint& checkpoint, const GgufView& view, const std::string& source_name);

// All of it as it is stored, except what says how the file is split.
GgufMetadata metadata_of_gguf(const Checkpoint& checkpoint);

// The files that a conversion reads.
std::vector<std::filesystem::path> source_files(const Checkpoint& checkpoint);

// Reads each file for its SHA-256.
void record_source(GgufMetadata& metadata, const std::string& name, const std::vector<std::filesystem::path>& files);

// "owner/repository" for a folder in the hub's cache, and else the last part of the path.
std::string source_name_of(const std::filesystem::path& path);

}  // namespace samovar
