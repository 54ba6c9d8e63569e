// One view of a model's settings and tensors, whether they are in GGUF files or in a Hugging Face folder.
// Opening checks every header against its file's size, and reads no weights.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "formats/settings.h"
#include "formats/tensor.h"

namespace samovar {

enum class CheckpointFormat { gguf, hugging_face };

// An override's key may start with this prefix, which stands for the model's own architecture name.
constexpr std::string_view kAnyArchitecture = "*.";

class Checkpoint {
 public:
  // `path` is a GGUF file, any shard of a split GGUF model, or a folder with config.json and safetensors files.
  static Checkpoint open(const std::filesystem::path& path);

  // `overrides` replace the model's own settings. They use GGUF's key names, even for a folder.
  static Checkpoint open(const std::filesystem::path& path, Settings overrides);

  // These need only the files' headers, so a model can be checked before it is downloaded. They throw HeaderIncomplete
  // to ask for more bytes.
  static Checkpoint from_gguf(std::span<const FileHead> shards);
  static Checkpoint from_safetensors(Settings config, std::span<const FileHead> shards);

  // For a checkpoint from from_safetensors(): sets the folder that holds its tokenizer and other small files.
  void set_folder(std::filesystem::path folder) { path_ = std::move(folder); }

  void set_overrides(Settings overrides);  // at most once, and only if open() was given none

  CheckpointFormat format() const { return format_; }

  // The first GGUF file, or the folder. For a checkpoint made from headers, empty until set_folder() is called.
  const std::filesystem::path& path() const { return path_; }

  // GGUF's metadata, or config.json.
  const Settings& settings() const { return settings_; }

  // For GGUF, settings() already includes the overrides, except those that start with kAnyArchitecture.
  const Settings& overrides() const { return overrides_; }

  const std::map<std::string, Tensor, std::less<>>& tensors() const { return tensors_; }
  const Tensor* find(std::string_view name) const;

  // The mapped files that hold the tensors, in shard order.
  const std::vector<std::unique_ptr<MappedFile>>& files() const { return files_; }

  // Whether any of the files has been written to or truncated. Data read from the tensors may then be wrong.
  bool is_overwritten() const;
  void require_unchanged() const;

  // A JSON file beside the weights, such as generation_config.json. Empty if there is none, as always for GGUF.
  Settings side_settings(std::string_view file_name) const;

  // Drops tensor data from the process's resident memory, once it has been copied elsewhere.
  void release(std::span<const std::byte> data) const;

 private:
  Checkpoint(CheckpointFormat format, Settings settings) : format_(format), settings_(std::move(settings)) {}
  void add(std::vector<Tensor> tensors);

  CheckpointFormat format_;
  std::filesystem::path path_;
  Settings settings_;
  Settings overrides_;
  std::map<std::string, Tensor, std::less<>> tensors_;
  std::vector<std::unique_ptr<MappedFile>> files_;
};

// Given the name of any shard, returns the names of all: "m-00001-of-00002.gguf" and so on. A name that is not a
// shard's is returned alone.
std::vector<std::string> gguf_shard_names(const std::string& name);

// The files that a model.safetensors.index.json lists, sorted.
std::vector<std::string> safetensors_shard_names(const Settings& index);

}  // namespace samovar
