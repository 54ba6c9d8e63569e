#include "cli/flags/model_flags.h"

#include <cstdlib>

#include "base/log.h"
#include "cli/flags/device_flags.h"
#include "cli/flags/draft_flags.h"
#include "cli/flags/override_flags.h"
#include "cluster/launch.h"
#include "hub/vision_files.h"

namespace samovar::cli {
namespace {

constexpr int64_t kMaxThreads = 1024;
constexpr int64_t kMaxParallel = 1024;

// `target` gets the last value, and `list` all of them.
template <class Value>
Reader into_both(Value& target, std::vector<Value>& list, bool splits, Value (*read)(std::string_view)) {
  return [&target, &list, splits, read](const std::string& value) {
    for (const std::string& item : splits ? split_list(value) : std::vector{value}) {
      target = read(item);
      list.push_back(target);
    }
  };
}

// Refuses a second model, which would otherwise silently replace the first.
Reader into_single_model(std::string& target) {
  return [&target](const std::string& value) {
    if (!target.empty() && target != value) fail("Both {} and {} are named. Name one model.", target, value);
    target = value;
  };
}

// hub/ takes its settings from the environment. Flags are parsed again for each preset, when other threads are running
// and setenv is unsafe, so an unchanged value is not set again.
void set_variable(const char* name, const std::string& value) {
  const char* old = std::getenv(name);
  if (old == nullptr || old != value) setenv(name, value.c_str(), 1);
}

void declare_cache(Command& command, ModelFlags& flags) {
  ModelOptions& options = flags.options;
  command.section("Context and memory");
  command.option("-c,--ctx-size", "N", "The most tokens that a request may hold (0: the model's own, or what fits)",
                 [&](const std::string& value) {
                   const auto context = static_cast<size_t>(read_integer(value, 0));
                   options.memory.context = context == 0 ? std::nullopt : std::optional(context);
                 });
  command.option(
      "-fitc,--fit-ctx", "N", "Without -c, the shortest context that is chosen to make the model fit",
      [&](const std::string& value) {
        const int64_t tokens = read_integer(value, -1);  // as in llama.cpp, -1 lets nothing shorten the context
        options.memory.shortest_default_context = tokens < 0 ? SIZE_MAX : std::max<size_t>(tokens, kPageTokens);
      });
  command.option("-ctk,--cache-type-k", "TYPE", "Cache keys as f32, f16 (default), bf16, f8_e4m3, q8_0, q5_0 or q4_0",
                 into_both(options.cache.key_type, flags.key_types, flags.takes_lists, cache_type_named));
  command.option("-ctv,--cache-type-v", "TYPE", "Cache values as one of the same types",
                 into_both(options.cache.value_type, flags.value_types, flags.takes_lists, cache_type_named));
  command.option("--cache-f16-layers", "LIST", "Keep these layers' cache in f16, as in 0,3-5,-1",
                 into_text(options.cache.f16_layers));
  command.option("--cache-scales", "FILE", "Scales for an f8_e4m3 cache, from 'samovar calibrate'",
                 into_text(options.cache.scales));
  command.option("--memory", "SIZE", "The budget for everything, in MiB or as in 6G (default: what is free)",
                 [&](const std::string& value) { options.memory.budget = read_mebibytes(value); });
  command.option("-cram,--cache-ram", "MIB",
                 "Cache to keep beyond one context (default 8192; -1: all that the budget allows)",
                 [&](const std::string& value) {
                   options.memory.spare_cache = value == "-1" ? UINT64_MAX : read_mebibytes(value);
                 });
  command.option("-np,--parallel", "N",
                 fmt::format("The most requests that run at once ({}); it never divides the context", options.parallel),
                 [&](const std::string& value) {
                   if (value != "-1") options.parallel = read_integer(value, 1, kMaxParallel);  // llama.cpp's "auto"
                 });
}

}  // namespace

size_t read_thread_count(std::string_view value) {
  const int64_t count = read_integer(value, -1, kMaxThreads);
  return count > 0 ? count : usable_core_count();
}

void declare_ignore_unknown(Command& command, bool& ignores) {
  command.flag("--ignore-unknown", "Pass over settings and tensors that samovar has no use for; results may be wrong",
               ignores);
}

void ModelSource::declare(Command& command) {
  command.section("Model");
  command.option("-m,--model", "PATH", "A GGUF file or a Hugging Face folder", into_single_model(path));
  command.option("-hf,-hfr,--hf-repo", "OWNER/REPO[:QUANT]", "A model on Hugging Face, downloaded once",
                 [this](const std::string& value) { into_single_model(hub_name)(plain_model_name(value)); });
}

std::string ModelSource::name() const { return path.empty() ? hub_name : name_of_model_at(path); }

std::filesystem::path ModelSource::locate(const ModelCheck& check) const {
  if (path.empty() == hub_name.empty()) fail("Name one model, either with -m PATH or with -hf OWNER/REPO.");
  return path.empty() ? find_or_download_model(hub_name, check) : std::filesystem::path(path);
}

VisionOptions ModelSource::with_projector(VisionOptions vision, const std::filesystem::path& located) const {
  if (!vision.is_on || vision.projector) return vision;
  if (!hub_name.empty()) download_missing_vision_files(located);
  vision.projector = find_projector_of(located);
  return vision;
}

void ModelFlags::declare(Command& command) {
  source.declare(command);
  declare_options(command);
}

void ModelFlags::declare_options(Command& command) {
  command.option("-hft,--hf-token", "TOKEN", "In place of HF_TOKEN, which is safer",
                 [](const std::string& value) { set_variable("HF_TOKEN", value); });
  command.flag("--offline", "Use only models that are downloaded", [] { set_variable("HF_HUB_OFFLINE", "1"); });
  command.option("--quant", "TYPE", "Quantize float weights to q8_0 or q4_0 while loading",
                 [this](const std::string& value) {
                   options.quantize = read_choice(value, {"q8_0", "q4_0"}) == 0 ? BlockType::q8_0 : BlockType::q4_0;
                 });
  command.option("-t,--threads", "N", "Threads (default: the physical cores that may be used)",
                 into_both(options.thread_count, thread_counts, takes_lists, read_thread_count));
  command.option("--numa", "MODE",
                 "distribute threads and memory over all nodes (default), isolate them on one, or leave it to numactl",
                 [this](const std::string& value) {
                   constexpr NumaMode kModes[] = {NumaMode::distribute, NumaMode::isolate, NumaMode::numactl};
                   options.numa = kModes[value.empty() ? 0 : read_choice(value, {"distribute", "isolate", "numactl"})];
                 });
  command.option(
      "--backend", "NAME", "cpu (default), or reference: slow and in double precision",
      [this](const std::string& value) {
        options.backend = read_choice(value, {"cpu", "reference"}) == 0 ? BackendKind::cpu : BackendKind::reference;
      });
  command.flag("-nr,--no-repack", "Read the weights from the file at each step (default: if they do not fit)",
               [this] { options.repacks = false; });
  command.flag("--repack", "Always pack the weights into memory", [this] { options.repacks = true; });
  declare_ignore_unknown(command, options.ignores_unknown);
  command.flag("-v,--verbose,--log-verbose", "Log more", verbose);
  declare_device(command, options.device, into_both(options.device.layers, gpu_layers, takes_lists, read_gpu_layers));
  declare_cache(command, *this);
  declare_overrides(command, options.overrides);
}

void ModelFlags::declare_speculation(Command& command) {
  declare_drafts(command, options, [this] { return source.hub_name; });
}

void ModelFlags::declare_pooling(Command& command) {
  options.purpose = {};
  command.section("Embeddings and reranking (a model that is made for them needs no flag)");
  command.flag("--embeddings,--embedding", "Give embeddings, and generate no text",
               [this] { options.purpose.kind = Purpose::Kind::embedding; });
  command.flag("--reranking,--rerank", "Score documents: the same as --pooling rank",
               [this] { options.purpose.pooling = Pooling::rank; });
  command.option(
      "--pooling", "NAME", "none, mean, cls, last or rank, in place of the model's own",
      [this](const std::string& value) {
        options.purpose.pooling = static_cast<Pooling>(read_choice(value, {"none", "mean", "cls", "last", "rank"}));
      });
  command.alternatives("--reranking,--pooling");
}

std::vector<ModelOptions> ModelFlags::combinations() const {
  std::vector<ModelOptions> all;
  ModelOptions next = options;
  for (const CacheType key_type : list_or(key_types, options.cache.key_type)) {
    for (const CacheType value_type : list_or(value_types, options.cache.value_type)) {
      for (const size_t thread_count : list_or(thread_counts, options.thread_count)) {
        next.cache.key_type = key_type;
        next.cache.value_type = value_type;
        next.thread_count = thread_count;
        for (const std::optional<size_t> layers : list_or(gpu_layers, options.device.layers)) {
          next.device.layers = layers;
          all.push_back(next);
        }
      }
    }
  }
  return all;
}

std::filesystem::path ModelFlags::locate(const ModelOptions& chosen) const {
  if (verbose) set_log_level(LogLevel::debug);
  static bool has_logged = false;
  if (!chosen.ranks.link && cluster::launched_rank_count() > 1 && !std::exchange(has_logged, true))
    log_info("Each of the launcher's {} processes runs the whole model by itself.", cluster::launched_rank_count());
  return source.locate(runnable_with(chosen));
}

void require_runnable(const Checkpoint& checkpoint, const ModelOptions& options) {
  Plan plan = plan_for(checkpoint, options);
  const Tokenizer tokenizer = Tokenizer::load(checkpoint);  // kept, so that its memory counts
  require_fit(fit_plan(plan, checkpoint, options));
}

// Running from the mapped file is slow, so a model that fits only that way is not downloaded unless --no-repack is
// given.
ModelCheck runnable_with(ModelOptions options) {
  options.repacks = options.repacks.value_or(true);
  return [options](Checkpoint checkpoint) {
    checkpoint.set_overrides(options.overrides);
    require_runnable(checkpoint, options);
  };
}

}  // namespace samovar::cli
