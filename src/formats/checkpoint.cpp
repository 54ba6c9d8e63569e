#include "formats/checkpoint.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/remedy.h"
#include "base/text_file.h"
#include "base/transient_error.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"

namespace samovar {
namespace {

namespace fs = std::filesystem;

// A path that stat fails on counts as present, so that opening it reports the real cause.
bool is_present(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error) || error;
}

Settings read_settings(const fs::path& path) { return Settings::from_json(path.string(), read_text_file(path)); }

struct OpenFiles {
  std::vector<std::unique_ptr<MappedFile>> files;
  std::vector<FileHead> heads;
};

OpenFiles open_shards(const fs::path& folder, const std::vector<std::string>& names) {
  OpenFiles open;
  for (size_t i = 0; i < names.size(); ++i) {
    const fs::path path = folder / names[i];
    if (!is_present(path)) {
      fail("{} is missing. It is shard {} of {}; download it into the same folder.", path.string(), i + 1,
           names.size());
    }
    const auto bytes = open.files.emplace_back(std::make_unique<MappedFile>(path))->bytes();
    open.heads.push_back({path.string(), bytes, bytes.size()});
  }
  return open;
}

std::vector<std::string> weight_files_in(const fs::path& folder) {
  if (is_present(folder / "model.safetensors")) return {"model.safetensors"};
  const fs::path index = folder / "model.safetensors.index.json";
  if (is_present(index)) return safetensors_shard_names(read_settings(index));
  fail("{} has no model.safetensors and no model.safetensors.index.json. Download the model's safetensors files.",
       folder.string());
}

void check_shard(const Settings& metadata, size_t index, size_t found) {
  const int64_t count = std::max<int64_t>(metadata.integer("split.count").value_or(1), 1);
  const int64_t number = metadata.integer("split.no").value_or(0);
  if (count == static_cast<int64_t>(found) && number == static_cast<int64_t>(index)) return;
  fail(
      "{} is shard {} of {}, which its name does not say. Keep shards as separate files under their original names "
      "(NAME-00001-of-{:05}.gguf); they cannot be joined with cat.",
      metadata.source(), static_cast<uint64_t>(number) + 1, count, count);
}

}  // namespace

Checkpoint Checkpoint::open(const fs::path& path) {
  if (!is_present(path))
    fail("{} does not exist. Name a GGUF file or a model's folder{}.", path.string(), remedy(", or use -hf", ""));
  const auto finish = [](Checkpoint checkpoint, fs::path where, OpenFiles& open) {
    checkpoint.path_ = std::move(where);
    checkpoint.files_ = std::move(open.files);
    checkpoint.require_unchanged();
    return checkpoint;
  };
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  if (!is_folder && path.extension() != ".safetensors") {
    const std::vector<std::string> names = gguf_shard_names(path.filename().string());
    OpenFiles open = open_shards(path.parent_path(), names);
    return finish(from_gguf(open.heads), path.parent_path() / names.front(), open);
  }
  if (!is_folder) {
    fail("{} holds weights only. Name the folder that holds it and its config.json.", path.string());
  }
  if (!is_present(path / "config.json")) {
    fail("{} has no config.json. Name a Hugging Face model's folder, or a GGUF file itself.", path.string());
  }
  Settings config = read_settings(path / "config.json");
  OpenFiles open = open_shards(path, weight_files_in(path));
  return finish(from_safetensors(std::move(config), open.heads), path, open);
}

Checkpoint Checkpoint::open(const fs::path& path, Settings overrides) {
  Checkpoint checkpoint = open(path);
  checkpoint.set_overrides(std::move(overrides));
  return checkpoint;
}

void Checkpoint::set_overrides(Settings overrides) {
  for (const auto& [key, value] : overrides.values()) {
    if (format_ == CheckpointFormat::gguf && !key.starts_with(kAnyArchitecture)) settings_.set(key, value);
  }
  overrides_ = std::move(overrides);
}

Checkpoint Checkpoint::from_gguf(std::span<const FileHead> shards) {
  Checkpoint checkpoint(CheckpointFormat::gguf, Settings());
  for (size_t i = 0; i < shards.size(); ++i) {
    GgufHeader header = parse_gguf(shards[i]);
    check_shard(header.metadata, i, shards.size());
    if (i == 0) checkpoint.settings_ = std::move(header.metadata);
    checkpoint.add(std::move(header.tensors));
  }
  const auto announced = checkpoint.settings_.integer("split.tensors.count");
  if (announced && *announced != static_cast<int64_t>(checkpoint.tensors_.size())) {
    fail("{} announces {} tensors, but its shards hold {}. They are from different files; download them again.",
         checkpoint.settings_.source(), *announced, checkpoint.tensors_.size());
  }
  return checkpoint;
}

Checkpoint Checkpoint::from_safetensors(Settings config, std::span<const FileHead> shards) {
  Checkpoint checkpoint(CheckpointFormat::hugging_face, std::move(config));
  for (const FileHead& shard : shards) checkpoint.add(parse_safetensors(shard));
  return checkpoint;
}

void Checkpoint::add(std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) {
    if (find(tensor.name) != nullptr) {
      fail("{} repeats tensor {}. The model is damaged; download it again.", tensor.file, tensor.name);
    }
    std::string name = tensor.name;
    tensors_.emplace(std::move(name), std::move(tensor));
  }
}

const Tensor* Checkpoint::find(std::string_view name) const {
  const auto entry = tensors_.find(name);
  return entry != tensors_.end() ? &entry->second : nullptr;
}

bool Checkpoint::is_overwritten() const { return std::ranges::any_of(files_, &MappedFile::is_overwritten); }

void Checkpoint::require_unchanged() const {
  if (!is_overwritten()) return;
  fail_transient("{} has been overwritten or cut while it was being read. Try again once it is complete.",
                 path_.string());
}

Settings Checkpoint::side_settings(std::string_view file_name) const {
  const bool present = format_ == CheckpointFormat::hugging_face && !path_.empty() && is_present(path_ / file_name);
  return present ? read_settings(path_ / file_name) : Settings(std::string(file_name));
}

void Checkpoint::release(std::span<const std::byte> data) const {
  for (const auto& file : files_) file->release(data);
}

std::vector<std::string> gguf_shard_names(const std::string& name) {
  constexpr std::string_view kPattern = "-#####-of-#####.gguf";
  const auto fits = [](char wanted, char c) { return wanted == '#' ? c >= '0' && c <= '9' : c == wanted; };
  if (name.size() < kPattern.size()) return {name};
  const size_t stem = name.size() - kPattern.size();
  if (!std::ranges::equal(kPattern, name.substr(stem), fits)) return {name};

  int count = 0;
  std::from_chars(&name[stem + kPattern.rfind('-') + 1], &name.back(), count);
  if (count == 0) return {name};
  std::vector<std::string> names;
  for (int i = 1; i <= count; ++i) {
    names.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", name.substr(0, stem), i, count));
  }
  return names;
}

std::vector<std::string> safetensors_shard_names(const Settings& index) {
  std::set<std::string> names;
  for (const auto& entry : index.values()) {
    if (!entry.first.starts_with("weight_map.")) continue;
    std::string name = index.text(entry.first).value();
    if (name.empty() || fs::path(name).filename() != name) {
      fail("{} names the shard '{}', which is not a file in its folder. Repair it or download it again.",
           index.source(), name);
    }
    names.insert(std::move(name));
  }
  if (names.empty()) index.fail_missing("weight_map");
  return {names.begin(), names.end()};
}

}  // namespace samovar
