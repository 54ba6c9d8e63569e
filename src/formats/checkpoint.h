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

// In an override's key, this stands for the model's own architecture.
constexpr std::string_view kAnyArchitecture = "*.";

class Checkpoint {
 public:
  // `path` is a GGUF file, any shard of a split one, or a folder with config.json and safetensors files.
  static Checkpoint open(const std::filesystem::path& path);

  // With values that replace the model's own. Their keys are GGUF's, also for a folder.
  static Checkpoint open(const std::filesystem::path& path, Settings overrides);

  // From headers alone, to judge a model before it is downloaded. These throw HeaderIncomplete to ask for more.
  static Checkpoint from_gguf(std::span<const FileHead> shards);
  static Checkpoint from_safetensors(Settings config, std::span<const FileHead> shards);

  // Tells one that was made from safetensors headers where its tokenizer and its other small files are.
  void set_folder(std::filesystem::path folder) { path_ = std::move(folder); }

  void set_overrides(Settings overrides);  // once, for one that was made without any

  CheckpointFormat format() const { return format_; }

  // The first GGUF file, or the folder. Empty for a checkpoint made from headers, until it is given one.
  const std::filesystem::path& path() const { return path_; }

  // GGUF's metadata, or config.json.
  const Settings& settings() const { return settings_; }

  // GGUF's metadata has those already that name their architecture.
  const Settings& overrides() const { return overrides_; }

  const std::map<std::string, Tensor, std::less<>>& tensors() const { return tensors_; }
  const Tensor* find(std::string_view name) const;

  // Those that hold the tensors, in order.
  const std::vector<std::unique_ptr<MappedFile>>& files() const { return files_; }

  // Whether one of them has been written to or cut. Whatever was read from the tensors may then be wrong.
  bool is_overwritten() const;
  void require_unchanged() const;

  // A JSON file beside the weights, such as generation_config.json. Empty if there is none, as always for GGUF.
  Settings side_settings(std::string_view file_name) const;

  // Takes tensor bytes that have been copied elsewhere out of the process's resident memory.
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

// The names of all shards, given any one of them: "m-00001-of-00002.gguf" and so on. Any other name stands alone.
std::vector<std::string> gguf_shard_names(const std::string& name);

// The files that a model.safetensors.index.json lists, sorted.
std::vector<std::string> safetensors_shard_names(const Settings& index);

}  // namespace samovar
