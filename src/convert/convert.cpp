#include "convert/convert.h"

#include <algorithm>
#include <functional>

#include "base/log.h"
#include "base/strings.h"
#include "convert/gguf_source.h"
#include "convert/metadata.h"
#include "convert/tensor_writer.h"
#include "models/families.h"
#include "models/vision/vision_families.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {
namespace {

constexpr int64_t kQuantizationVersion = 2;  // of GGUF's block layouts

struct Contents {
  GgufMetadata metadata;
  std::vector<GgufTensor> tensors;
  uint64_t alignment = kDefaultGgufAlignment;
};

// A GGUF file counts its prediction blocks as layers after the model's own, in lists too.
void drop_prediction_layers(Contents& contents, const Settings& settings, size_t layer_count) {
  const std::string prefix = settings.text("general.architecture").value() + '.';
  if (!settings.has(prefix + "nextn_predict_layers")) return;
  std::erase_if(contents.tensors, [&](const GgufTensor& tensor) { return tensor.layer >= layer_count; });
  contents.metadata.erase_starting_with(prefix + "nextn_predict_layers");
  contents.metadata.set(prefix + "block_count", static_cast<int64_t>(layer_count));
  Settings lists(settings.source());
  for (const auto& [key, value] : settings.values()) {
    const auto* list = std::get_if<Settings::Integers>(&value);
    if (list == nullptr || !key.starts_with(prefix) || contains(key, ".rope.")) continue;
    if (std::ssize(*list) == settings.integer(prefix + "block_count"))
      lists.set(key, Settings::Integers(list->begin(), list->begin() + static_cast<ptrdiff_t>(layer_count)));
  }
  add_settings(contents.metadata, lists);
}

Contents contents_of(const Checkpoint& checkpoint, const Plan& plan, const std::string& source_name,
                     bool keeps_prediction) {
  if (checkpoint.format() == CheckpointFormat::gguf) {
    Tokenizer::load(checkpoint);  // refuses a damaged tokenizer before the long conversion
    const int64_t alignment = checkpoint.settings().integer("general.alignment").value_or(kDefaultGgufAlignment);
    Contents contents{metadata_of_gguf(checkpoint), tensors_of_gguf(checkpoint), static_cast<uint64_t>(alignment)};
    if (!keeps_prediction) drop_prediction_layers(contents, checkpoint.settings(), plan.layer_count);
    return contents;
  }
  GgufView view = view_as_gguf(checkpoint, keeps_prediction);
  return {metadata_of_folder(checkpoint, view, source_name), std::move(view.tensors)};
}

// Adds the FP8 KV cache's scales. Scales of 1 are the default and are omitted, because readers without FP8 support
// refuse a file that has any.
void add_cache_scales(std::vector<GgufTensor>& tensors, std::span<const KvCache> kv_caches) {
  for (const KvCache& kv_cache : kv_caches) {
    if (kv_cache.keys.fp8_scale == 1 && kv_cache.values.fp8_scale == 1) continue;
    const auto add = [&](std::string_view name, const KvCacheSide& side) {
      tensors.push_back(
          {.name = fmt::format("blk.{}.{}", kv_cache.layer, name), .shape = {1}, .computed = {side.fp8_scale}});
    };
    add("attn_k.k_scale", kv_cache.keys);
    add("attn_v.v_scale", kv_cache.values);
  }
}

std::vector<GgufTensorInfo> infos_of(const std::vector<Conversion>& conversions) {
  std::vector<GgufTensorInfo> infos;
  for (const Conversion& conversion : conversions) {
    infos.push_back(conversion.info);
    if (conversion.scale_info) infos.push_back(*conversion.scale_info);
  }
  return infos;
}

void check_not_a_source(const std::vector<std::filesystem::path>& sources, const std::filesystem::path& output) {
  for (const std::filesystem::path& source : sources) {
    if (std::error_code ignored; !std::filesystem::equivalent(source, output, ignored)) continue;
    fail("{} is the source, or a part of it, and is never replaced. Give -o another name.", output.string());
  }
}

// What differs between writing a model and writing its mmproj file.
struct WritingSteps {
  std::function<void(GgufMetadata&)> before_header;  // for slow work, once the file is known to be writable
  std::function<void(const Checkpoint&)> load;       // throws if the written file is of no use
};

void check_loads(const std::filesystem::path& path, const std::function<void(const Checkpoint&)>& load) {
  try {
    load(Checkpoint::open(path));
  } catch (const Error& error) {
    fail("The converted model would not load, so it is not kept; run the source itself. The cause: {}", error.what());
  }
}

void write_gguf(const Checkpoint& checkpoint, Contents contents, const ConvertOptions& options,
                const WritingSteps& steps) {
  contents.metadata.set("general.file_type", options.file_type.gguf_id);
  contents.metadata.set("general.quantization_version", kQuantizationVersion);
  TensorReader reader(checkpoint, options.thread_count);
  const std::vector<BlockType> types = choose_types(contents.tensors, options.file_type, reader);
  std::vector<Conversion> conversions;
  for (size_t i = 0; i < types.size(); ++i) conversions.emplace_back(std::move(contents.tensors[i]), types[i]);
  const std::vector<GgufTensorInfo> infos = infos_of(conversions);
  uint64_t data_size = 0;
  uint64_t weight_count = 0;
  for (const GgufTensorInfo& info : infos) {
    data_size += round_up(info.size(), contents.alignment);
    weight_count += info.weight_count();
  }

  const auto header = [&] { return gguf_header(contents.metadata, infos, contents.alignment); };
  check_disk_space(options.output, header().size() + data_size);
  PendingFile file(options.output, options.if_exists);
  steps.before_header(contents.metadata);
  file.append(std::as_bytes(std::span<const char>(header())));
  file.pad_to_multiple_of(contents.alignment);
  {
    TensorWriter writer(reader, file, contents.alignment, file.position() + data_size);
    for (const Conversion& conversion : conversions) writer.write(conversion);
  }
  checkpoint.require_unchanged();
  check_loads(file.path(), steps.load);
  file.publish();
  log_info("Wrote {}: {}, {:.2f} bits a weight.", options.output.string(), format_bytes(file.position()),
           8 * static_cast<double>(data_size) / static_cast<double>(weight_count));
}

// A tower is small beside its model, and is published unquantized, so it gets F16 where the model is quantized.
ConvertOptions mmproj_options(ConvertOptions options) {
  options.output.replace_filename("mmproj-" + options.output.filename().string());
  if (options.file_type.base != BlockType::f32 && options.file_type.base != BlockType::bf16)
    options.file_type = *std::ranges::find(file_types(), "f16", &FileType::name);
  return options;
}

void write_mmproj(const Checkpoint& folder, const std::string& source_name, const std::filesystem::path& model,
                  const ConvertOptions& options) {
  GgufView view = view_as_mmproj(folder);
  write_gguf(folder, {metadata_of_tower(view, source_name), std::move(view.tensors)}, options,
             {.before_header = [](GgufMetadata& /*metadata*/) {},
              .load = [&](const Checkpoint& written) { describe_vision(written, Checkpoint::open(model), {}); }});
}

}  // namespace

bool converts_tower(const Checkpoint& checkpoint, const ConvertOptions& options) {
  return options.keeps_tower && checkpoint.format() != CheckpointFormat::gguf && has_vision_tower(checkpoint);
}

void check_output(const ConvertOptions& options) {
  const std::string name = options.output.filename().string();
  if (name.ends_with(".safetensors") || gguf_shard_names(name).size() > 1) {
    fail("{} would be taken for safetensors or for a shard, and is one whole GGUF file. Give -o another name.", name);
  }
  check_destination(options.output, options.if_exists);
}

void convert_checkpoint(const Checkpoint& checkpoint, const Plan& plan, const ConvertOptions& options) {
  const std::vector<std::filesystem::path> sources = source_files(checkpoint);
  check_not_a_source(sources, options.output);
  check_output(options);
  const std::string source_name = options.source_name.empty() ? source_name_of(checkpoint.path()) : options.source_name;
  Contents contents = contents_of(checkpoint, plan, source_name, options.keeps_prediction);
  add_cache_scales(contents.tensors, plan.kv_caches);
  // The notes say which parts of a folder are left out. Nothing is left out of a GGUF source.
  if (checkpoint.format() != CheckpointFormat::gguf) {
    for (const std::string& note : plan.notes) log_info("{}", note);
  }

  const std::optional<ConvertOptions> for_mmproj =
      converts_tower(checkpoint, options) ? std::optional(mmproj_options(options)) : std::nullopt;
  if (for_mmproj) check_output(*for_mmproj);

  write_gguf(checkpoint, std::move(contents), options,
             {.before_header = [&](GgufMetadata& metadata) { record_source(metadata, source_name, sources); },
              .load =
                  [](const Checkpoint& written) {
                    // Unknown settings were checked in the source.
                    describe_model(written, {.ignores_unknown = true, .with_prediction = true});
                    Tokenizer::load(written);
                  }});
  if (for_mmproj) write_mmproj(checkpoint, source_name, options.output, *for_mmproj);
}

}  // namespace samovar
