#include "convert/metadata.h"

#include <algorithm>
#include <set>

#include "base/progress.h"
#include "base/sha256.h"
#include "text/chat/model_templates.h"
#include "text/tokenizer/gguf_export.h"

namespace samovar {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSideFiles[]{"config.json",           "generation_config.json",   "tokenizer.json",
                                   "tokenizer_config.json", "special_tokens_map.json",  "chat_template.jinja",
                                   "chat_template.json",    "preprocessor_config.json", "processor_config.json"};

// The keys that hold boolean arrays, which Settings stores as integers.
bool lists_flags(std::string_view key) {
  return key.ends_with(".attention.sliding_window_pattern") || key.ends_with(".attention.recurrent_layers") ||
         key.ends_with(".is_deepstack_layers");
}

void add_sampling(GgufMetadata& metadata, const Settings& config) {
  constexpr std::pair<const char*, const char*> kNames[]{
      {"temperature", "temp"}, {"top_p", "top_p"}, {"min_p", "min_p"}, {"repetition_penalty", "penalty_repeat"}};
  for (const auto& [in_config, in_gguf] : kNames) {
    if (const auto value = config.real(in_config)) metadata.set(fmt::format("general.sampling.{}", in_gguf), *value);
  }
  if (const auto top_k = config.real("top_k")) {
    metadata.set_signed("general.sampling.top_k", static_cast<int32_t>(std::clamp(*top_k, 0.0, 1e9)));
  }
  if (config.flag("do_sample") == false) metadata.set("general.sampling.temp", 0.0);
  if (const Settings::Integers tokens = config.one_or_more_integers("suppress_tokens"); !tokens.empty()) {
    metadata.set("tokenizer.ggml.suppress_tokens", tokens);
  }
}

void add_chat_templates(GgufMetadata& metadata, const TemplateSources& templates) {
  Settings::Texts other_names;
  for (const auto& [name, source] : templates) {
    metadata.set(name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name, source.text);
    if (name != "default") other_names.push_back(name);
  }
  if (!other_names.empty()) metadata.set("tokenizer.chat_templates", other_names);
}

GgufMetadata general_metadata(const std::string& architecture, const std::string& type,
                              const std::string& source_name) {
  GgufMetadata metadata;
  metadata.set("general.architecture", architecture);
  metadata.set("general.type", type);
  metadata.set("general.name", source_name.substr(source_name.rfind('/') + 1));
  return metadata;
}

size_t token_count_of(const GgufView& view) {
  const auto table = std::ranges::find(view.tensors, "token_embd.weight", &GgufTensor::name);
  ensure(table != view.tensors.end(), "every model embeds tokens");
  return table->shape.front();
}

}  // namespace

void add_settings(GgufMetadata& metadata, const Settings& settings) {
  for (const auto& [key, value] : settings.values()) {
    if (const auto* list = std::get_if<Settings::Integers>(&value); list != nullptr && lists_flags(key)) {
      metadata.set_flags(key, *list);
    } else if (list != nullptr && key == "tokenizer.ggml.precompiled_charsmap") {
      metadata.set_byte_list(key, *list);  // llama.cpp requires an array of bytes here
    } else {
      metadata.set(key, value);
    }
  }
}

GgufMetadata metadata_of_folder(const Checkpoint& checkpoint, const GgufView& view, const std::string& source_name) {
  const std::string architecture = view.settings.text("general.architecture").value();
  GgufMetadata metadata = general_metadata(architecture, "model", source_name);
  add_sampling(metadata, checkpoint.side_settings("generation_config.json"));
  add_settings(metadata, view.settings);
  const GgufExportOptions use{architecture, token_count_of(view), find_special_tokens(checkpoint)};
  add_settings(metadata, export_gguf_tokenizer(checkpoint.path(), use));
  add_chat_templates(metadata, find_chat_templates(checkpoint));
  return metadata;
}

GgufMetadata metadata_of_tower(const GgufView& view, const std::string& source_name) {
  GgufMetadata metadata = general_metadata("clip", "mmproj", source_name);
  add_settings(metadata, view.settings);
  return metadata;
}

GgufMetadata metadata_of_gguf(const Checkpoint& checkpoint) {
  const MappedFile file(checkpoint.path());
  GgufMetadata metadata(stored_gguf_values({checkpoint.path().string(), file.bytes(), file.bytes().size()}));
  metadata.erase_starting_with("split.");
  return metadata;
}

std::vector<fs::path> source_files(const Checkpoint& checkpoint) {
  std::set<fs::path> files;
  const fs::path& path = checkpoint.path();
  if (checkpoint.format() == CheckpointFormat::gguf) {
    for (const std::string& name : gguf_shard_names(path.filename().string())) files.insert(path.parent_path() / name);
  } else {
    for (const auto& entry : checkpoint.tensors()) files.insert(entry.second.file);
    for (const char* name : kSideFiles) {
      if (std::error_code ignored; fs::is_regular_file(path / name, ignored)) files.insert(path / name);
    }
  }
  return {files.begin(), files.end()};
}

void record_source(GgufMetadata& metadata, const std::string& name, const std::vector<fs::path>& files) {
  uint64_t total = 0;
  for (const fs::path& path : files) total += MappedFile(path).bytes().size();
  Progress progress("Hashing the source", total, Progress::Unit::bytes);
  uint64_t done = 0;
  Settings::Texts names;
  Settings::Texts digests;
  for (const fs::path& path : files) {
    const MappedFile file(path);
    Hasher hasher = Hasher::sha256();
    hasher.add_file(file, progress, done);
    done += file.bytes().size();
    names.push_back(path.filename().string());
    digests.push_back(hasher.hex_digest());
  }
  metadata.set("samovar.source.name", name);
  metadata.set("samovar.source.files", names);
  metadata.set("samovar.source.sha256", digests);
}

std::string source_name_of(const fs::path& path) {
  fs::path whole = fs::absolute(path).lexically_normal();
  if (!whole.has_filename()) whole = whole.parent_path();
  constexpr std::string_view kPrefix = "models--";
  const std::string repository = whole.parent_path().parent_path().filename().string();
  const size_t separator = repository.find("--", kPrefix.size());
  if (whole.parent_path().filename() != "snapshots" || !repository.starts_with(kPrefix) ||
      separator == std::string::npos) {
    return whole.filename().string();
  }
  return fmt::format("{}/{}", repository.substr(kPrefix.size(), separator - kPrefix.size()),
                     repository.substr(separator + 2));
}

}  // namespace samovar
