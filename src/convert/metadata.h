// Builds the GGUF metadata of a converted file.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "formats/gguf_writer.h"
#include "models/gguf_view.h"

namespace samovar {

// Sets each of the settings, in the type that GGUF's readers expect.
void add_settings(GgufMetadata& metadata, const Settings& settings);

// The view's settings, and the folder's name, sampling defaults, tokenizer and chat templates.
GgufMetadata metadata_of_folder(const Checkpoint& checkpoint, const GgufView& view, const std::string& source_name);

// The same for an mmproj file, which has only the view's settings and a name.
GgufMetadata metadata_of_tower(const GgufView& view, const std::string& source_name);

// A GGUF source's metadata, byte for byte, except the split.* keys.
GgufMetadata metadata_of_gguf(const Checkpoint& checkpoint);

// The files that a conversion reads.
std::vector<std::filesystem::path> source_files(const Checkpoint& checkpoint);

// Records the source's name, file names and SHA-256 sums under samovar.source.*. Reads every file in full.
void record_source(GgufMetadata& metadata, const std::string& name, const std::vector<std::filesystem::path>& files);

// "owner/repository" for a folder in the Hugging Face cache, and otherwise the path's last component.
std::string source_name_of(const std::filesystem::path& path);

}  // namespace samovar
