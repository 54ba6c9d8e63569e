// samovar info: what a model is, and whether it will fit. It reads no weights, and downloads none.
#include <algorithm>
#include <set>
#include <sstream>

#include "base/log.h"
#include "base/text_file.h"
#include "cli/commands/commands.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/vision_flags.h"
#include "cli/output.h"
#include "models/families.h"
#include "runtime/prediction.h"
#include "text/json.h"

namespace samovar::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kShortestInTable = 2048;

struct InfoFlags {
  ModelFlags model;
  bool json = false;
};

Json first_text(const Settings& settings, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const auto text = settings.text(key)) return *text;
  }
  return nullptr;
}

// A Hugging Face folder names its licence in the front matter of its model card.
Json licence_of(const Checkpoint& checkpoint) {
  const std::filesystem::path card = checkpoint.path() / "README.md";
  if (checkpoint.path().empty() || !std::filesystem::is_regular_file(card)) {
    return first_text(checkpoint.settings(), {"general.license.name", "general.license"});
  }
  std::istringstream lines(read_text_file(card));
  std::string word;
  if (!(lines >> word) || word != "---") return nullptr;
  while (lines >> word && word != "---") {
    if (word == "license:" && lines >> word && (word != "-" || lines >> word)) return word;
  }
  return nullptr;
}

size_t parameters_of(const Plan& plan) {
  size_t count = 0;
  for (const Weight& weight : plan.weights) count += weight.rows * weight.columns;
  return count;
}

Json describe_shape(const Plan& plan) {
  const auto attention =
      std::ranges::find_if(plan.ops, [](const Op& op) { return std::holds_alternative<ops::Attention>(op.kind); });
  std::set<std::string_view> types;
  for (const Weight& weight : plan.weights) {
    if (weight.columns > 1) types.insert(format_of(weight.type).name);
  }
  const bool attends = attention != plan.ops.end();
  const KvCache kv_cache = attends ? plan.kv_caches.front() : KvCache{};
  return {{"parameters", parameters_of(plan)},
          {"weight_types", types},
          {"layers", plan.layer_count},
          {"width", plan.ops.front().width},
          {"heads", attends ? std::get<ops::Attention>(attention->kind).head_count : 0},
          {"kv_heads", kv_cache.head_count},
          {"head_size", kv_cache.keys.size},
          {"vocabulary", plan.vocabulary_size()},
          {"trained_context", plan.trained_context}};
}

// The KV cache's size for a range of context lengths, in each cache type.
Json describe_choices(Plan plan, ModelOptions options, const MemoryPlan& chosen, const Companions& companions) {
  std::set<size_t> contexts{plan.trained_context, chosen.limits.context};
  for (size_t context = kShortestInTable; context < plan.trained_context; context *= 2) contexts.insert(context);
  options.memory.budget = chosen.budget;
  options.repacks = chosen.repacks();
  // Each row is an estimate, since checking the GPUs for each cache type would take long.
  options.device.assumed_failures.emplace(chosen.offload.passed_over.begin(), chosen.offload.passed_over.end());
  Json rows = Json::array();
  for (const size_t context : contexts) {
    options.memory.context = context;
    for (const CacheType type : kCacheTypes) {
      apply_cache_options({.key_type = type, .value_type = type, .f16_layers = options.cache.f16_layers}, plan);
      const MemoryPlan memory = memory_for(plan, options, chosen.program, companions.draft, companions.vision->model());
      rows.push_back({{"context", context},
                      {"type", name_of(type)},
                      {"kv_cache_bytes", memory.context_cache()},
                      {"fits", memory.fits() && memory.offload.layers >= chosen.offload.layers}});
    }
  }
  return rows;
}

size_t layers_on(const std::string& gpu_name, const Offload& offload) {
  const GpuLayers* part = offload.part_on(gpu_name);
  return part == nullptr ? 0 : part->count;
}

Json describe_gpus(const MemoryPlan& memory) {
  Json devices = Json::array();
  uint64_t bytes = 0;
  uint64_t budget = 0;
  for (const GpuMemory& each : memory.gpus) {
    const std::string name = each.gpu.name();
    devices.push_back({{"name", name},
                       {"layers", layers_on(name, memory.offload)},
                       {"draft_layers", layers_on(name, memory.draft_offload)},
                       {"bytes", memory.total_on(each)},
                       {"budget_bytes", each.gpu.budget}});
    bytes += memory.total_on(each);
    budget += each.gpu.budget;
  }
  return {{"device", memory.offload.device_names()},
          {"gpu_layers", memory.offload.layers},
          {"cpu_layers", memory.offload.layer_count - memory.offload.layers},
          {"device_bytes", bytes},
          {"device_budget_bytes", budget},
          {"devices", devices},
          {"split_mode", !memory.gpu_ranks.empty()        ? "tensor"
                         : memory.offload.gpus.size() > 1 ? "layer"
                                                          : "none"},
          {"gpu_embeddings", memory.offload.embeds_on_gpu}};
}

// What the prediction block adds to the weights, the scratch and a full context's cache. Null without a block.
Json prediction_bytes(const Plan& plan, const Checkpoint& checkpoint, ModelOptions options, const MemoryPlan& chosen,
                      const Companions& companions) {
  if (!plan.draft_pass) return nullptr;
  options.prediction = Prediction::off;
  options.memory.context = chosen.limits.context;
  options.repacks = chosen.repacks();
  const VisionModel* vision = companions.vision->model();
  const MemoryPlan without =
      memory_for(plan_for(checkpoint, options, nullptr, vision), options, chosen.program, companions.draft, vision);
  const auto bytes = [](const MemoryPlan& memory) { return memory.weights + memory.scratch + memory.context_cache(); };
  return bytes(chosen) - std::min(bytes(chosen), bytes(without));
}

// Null for a model that takes no pictures.
Json describe_tower(const VisionModel* vision, const MemoryPlan& memory) {
  if (vision == nullptr) return nullptr;
  return {{"kind", vision->kind},
          {"parameters", parameters_of(vision->tower) + (vision->projector ? parameters_of(*vision->projector) : 0)},
          {"device", memory.tower_gpu ? memory.tower_gpu->name() : "CPU"}};
}

Json describe(const InfoFlags& flags, const Checkpoint& checkpoint) {
  ModelOptions options = flags.model.options;
  options.device.snapshot_devices();
  const std::unique_ptr<Checkpoint> prediction_file = open_prediction_file(options);
  Vision vision(checkpoint, options);
  Plan plan = plan_for(checkpoint, options, prediction_file.get(), vision.model());
  const Tokenizer tokenizer = Tokenizer::load(checkpoint);  // loaded so that its memory is counted
  const auto draft =
      options.draft_model && !prediction_file ? std::make_unique<DraftFiles>(options, tokenizer) : nullptr;
  const Companions companions{prediction_file.get(), draft.get(), &vision};
  const MemoryPlan memory = fit_plan(plan, checkpoint, options, resident_memory(), companions);

  if (!vision.warning().empty()) log_warning("{}", vision.warning());
  for (const std::string& note : memory.offload.notes) log_warning("{}", note);

  const std::string& hub_name = flags.model.source.hub_name;
  const Json source = first_text(
      checkpoint.settings(),
      {"general.source.url", "general.repo_url", "general.base_model.0.repo_url", "general.name", "_name_or_path"});
  Json info{{"model", hub_name.empty() ? flags.model.source.path : hub_name},
            {"source", hub_name.empty() ? source : Json(hub_name)},
            {"license", licence_of(checkpoint)},
            {"family", family_name(checkpoint)}};
  info.update(describe_shape(plan));
  info.update(Json{{"context", memory.limits.context},
                   {"type_k", name_of(options.cache.key_type)},
                   {"type_v", name_of(options.cache.value_type)},
                   {"weights_bytes", memory.weights},
                   {"repacks", memory.repacks()},
                   {"kv_cache_bytes", memory.context_cache()},
                   {"scratch_bytes", memory.scratch},
                   {"mtp_bytes", prediction_bytes(plan, checkpoint, options, memory, companions)},
                   {"tower", describe_tower(vision.model(), memory)},
                   {"program_bytes", memory.program},
                   {"total_bytes", memory.total()},
                   {"budget_bytes", memory.budget},
                   {"pool_bytes", memory.pool()},
                   {"step_tokens", memory.limits.rows},
                   {"fits", memory.fits()}});
  info.update(describe_gpus(memory));
  info["choices"] = describe_choices(plan, options, memory, companions);
  return info;
}

// `cpu_layers` is given with the last GPU.
std::string describe_gpu(const Json& gpu, std::optional<size_t> cpu_layers, bool has_shards) {
  const auto number = [&](const char* key) { return gpu.at(key).get<uint64_t>(); };
  return fmt::format(
      "{} has {}{} layers{}{}; that takes {} of the {} that it can spare", gpu.at("name").get<std::string>(),
      has_shards ? "its share of " : "", number("layers"),
      number("draft_layers") > 0 ? fmt::format(" (and {} of the draft model)", number("draft_layers")) : "",
      cpu_layers ? fmt::format(" and the CPU {}", *cpu_layers) : "", format_bytes(number("bytes")),
      format_bytes(number("budget_bytes")));
}

void print_text(const Json& info) {
  const auto text = [&](const char* key) {
    const Json& value = info.at(key);
    return value.is_null()     ? "not stated"
           : value.is_string() ? escape_controls(value.get<std::string>())
                               : value.dump();
  };
  const auto size = [&](const char* key) { return format_bytes(info.at(key).get<uint64_t>()); };
  const auto line = [](std::string_view label, const std::string& value) {
    print(fmt::format("{:9} {}\n", label, value));
  };
  std::string types;
  for (const Json& type : info.at("weight_types")) types += (types.empty() ? "" : ", ") + type.get<std::string>();

  line("Model", text("model"));
  line("Source", text("source"));
  line("Licence", text("license"));
  line("Family", fmt::format("{}, {:.0f} million weights in {}", text("family"),
                             info.at("parameters").get<double>() / 1e6, types));
  line("Shape", fmt::format("{} layers of width {}; {} heads of size {}, {} of them cached; {} tokens", text("layers"),
                            text("width"), text("heads"), text("head_size"), text("kv_heads"), text("vocabulary")));
  if (const Json& tower = info.at("tower"); !tower.is_null()) {
    line("Pictures",
         fmt::format("a tower of the kind {} with {:.0f} million weights, on {}; the figures below include it",
                     tower.at("kind").get<std::string>(), tower.at("parameters").get<double>() / 1e6,
                     tower.at("device").get<std::string>()));
  }
  line("Context", fmt::format("{} tokens; trained on {}\n", text("context"), text("trained_context")));
  line("Weights",
       size("weights_bytes") + (info.at("repacks").get<bool>() ? "" : ", and the matrices stay in the file"));
  line("Cache", fmt::format("{} when the context is full, with {} keys and {} values", size("kv_cache_bytes"),
                            text("type_k"), text("type_v")));
  line("Scratch", size("scratch_bytes"));
  if (!info.at("mtp_bytes").is_null())
    line("MTP", fmt::format("{} of these three is for multi-token prediction; --no-mtp saves it", size("mtp_bytes")));
  line("Program", size("program_bytes"));
  const Json& gpus = info.at("devices");
  const auto cpu_layers = info.at("cpu_layers").get<size_t>();
  for (const Json& gpu : gpus)
    line("GPU", describe_gpu(gpu, &gpu == &gpus.back() ? std::optional(cpu_layers) : std::nullopt,
                             info.at("split_mode") == "tensor"));
  line(gpus.empty() ? "Total" : "Host",
       fmt::format("{}, which {} the budget of {}\n", size("total_bytes"),
                   info.at("fits").get<bool>() ? "fits" : "DOES NOT FIT", size("budget_bytes")));

  Table table{{"context"}};
  for (const CacheType type : kCacheTypes) table.front().emplace_back(name_of(type));
  for (const Json& choice : info.at("choices")) {
    if (table.back().size() == table.front().size()) table.push_back({choice.at("context").dump()});
    const std::string bytes = format_bytes(choice.at("kv_cache_bytes").get<uint64_t>());
    table.back().push_back(choice.at("fits").get<bool>() ? bytes : "(" + bytes + ")");
  }
  print("The cache by context and type. Sizes in brackets do not fit.\n\n");
  print_table(table);
}

// Thrown from the download's check of the headers, to stop before any weights are fetched.
struct StopAfterHeaders : std::exception {};

void info(const InfoFlags& flags) {
  Json description;
  try {
    const auto path = flags.model.source.locate([&](Checkpoint headers) {
      headers.set_overrides(flags.model.options.overrides);
      description = describe(flags, headers);
      throw StopAfterHeaders();
    });
    InfoFlags local = flags;  // as a path, so that no projector is downloaded
    local.model.options.vision = ModelSource{.path = path}.with_projector(flags.model.options.vision, path);
    description = describe(local, Checkpoint::open(path, flags.model.options.overrides));
  } catch (const StopAfterHeaders&) {
    log_info("The model is not downloaded. These figures come from its headers.");
  }
  if (flags.json) return print_json(description);
  print_text(description);
}

}  // namespace

void add_info(Command& parent) {
  Command command = parent.subcommand("info", "Show a model's shape and the memory that it needs");
  InfoFlags& flags = command.runs(info);
  command.flag("--json", "Print JSON", flags.json);
  flags.model.declare(command);
  flags.model.declare_speculation(command);
  declare_vision(command, flags.model.options.vision);
  flags.model.declare_pooling(command);
}

}  // namespace samovar::cli
