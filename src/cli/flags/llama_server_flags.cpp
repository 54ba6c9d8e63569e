#include "cli/flags/llama_server_flags.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "cli/output.h"
#include "runtime/placement/devices.h"

namespace samovar::cli {
namespace {

// None of the flags in the next four lists changes what the model writes.
constexpr const char* kIgnoredOptions[] = {
    // Steps and threads are sized as samovar runs.
    "-b,--batch-size",
    "-ub,--ubatch-size",
    "-tb,--threads-batch",
    "--threads-http",
    "--prio",
    "--prio-batch",
    "--poll",
    "--poll-batch",
    "-C,--cpu-mask",
    "-Cr,--cpu-range",
    "--cpu-strict",
    "-Cb,--cpu-mask-batch",
    "-Crb,--cpu-range-batch",
    "--cpu-strict-batch",
    // Any cached prefix is reused.
    "-dt,--defrag-thold",
    "--cache-reuse",
    "-sps,--slot-prompt-similarity",
    "-ctxcp,--ctx-checkpoints,--swa-checkpoints",
    "-cms,--checkpoint-min-step",
    "-cpent,--checkpoint-every-n-tokens",
    // Memory follows one budget for the host, and one for each GPU.
    "-lm,--load-mode",
    "-lzm,--lazy-mode,--tensor-read-lazy",
    "--models-memory-margin",
    "--moe-cache-mib",
    "-ncffn,--n-cpu-ffn",
    // Speculation tunes itself.
    "--draft-min,--draft-n-min,--spec-draft-n-min",
    "--draft-p-split,--spec-draft-p-split",
    "--spec-draft-sampling",
    "--spec-draft-n-ubatch",
    "-lcs,--lookup-cache-static",
    "-lcd,--lookup-cache-dynamic",
    "--spec-ngram-size-n",
    "--spec-ngram-size-m",
    "--spec-ngram-min-hits",
    "--spec-ngram-mod-n-min",
    "--spec-ngram-mod-n-max",
    "--spec-ngram-mod-n-match",
    "--spec-ngram-simple-size-n",
    "--spec-ngram-simple-size-m",
    "--spec-ngram-simple-min-hits",
    "--spec-ngram-map-k-size-n",
    "--spec-ngram-map-k-size-m",
    "--spec-ngram-map-k-min-hits",
    "--spec-ngram-map-k4v-size-n",
    "--spec-ngram-map-k4v-size-m",
    "--spec-ngram-map-k4v-min-hits",
    // A draft model keeps its layers whole, and has the target model's threads and cache types.
    "-otd,--override-tensor-draft,--spec-draft-override-tensor",
    "-ncmoed,--n-cpu-moe-draft,--spec-draft-n-cpu-moe,--spec-draft-ncmoe",
    "-cd,--ctx-size-draft",
    "-ctkd,--cache-type-k-draft,--spec-draft-type-k",
    "-ctvd,--cache-type-v-draft,--spec-draft-type-v",
    "-td,--threads-draft,--spec-draft-threads",
    "-tbd,--threads-batch-draft,--spec-draft-threads-batch",
    "-Cd,--cpu-mask-draft,--spec-draft-cpu-mask",
    "-Crd,--cpu-range-draft,--spec-draft-cpu-range",
    "-Cbd,--cpu-mask-batch-draft,--spec-draft-cpu-mask-batch",
    "--cpu-strict-draft,--spec-draft-cpu-strict",
    "--cpu-strict-batch-draft,--spec-draft-cpu-strict-batch",
    "--prio-draft,--spec-draft-prio",
    "--prio-batch-draft,--spec-draft-prio-batch",
    "--poll-draft,--spec-draft-poll",
    "--poll-batch-draft,--spec-draft-poll-batch",
    // A tower takes one tile at a time, on the model's own device.
    "--mtmd-batch-max-tokens",
    "-mmdev,--mmproj-device",
    // Details of unsupported features: video, and adaptive-p.
    "--video-fps",
    "--video-timestamp-interval",
    "--video-ffmpeg-dir",
    "--adaptive-decay",
    // The page and the log are samovar's own.
    "--ui-config,--webui-config",
    "--ui-config-file,--webui-config-file",
    "--log-format",
};
constexpr const char* kIgnoredOptionsOrSwitches[] = {"-fa,--flash-attn", "-fit,--fit", "--log-colors"};
constexpr const char* kIgnoredSwitches[] = {
    // Features that samovar always has or never needs, and their opposites.
    "--jinja",
    "-cb,--cont-batching",
    "-nocb,--no-cont-batching",
    "-kvu,--kv-unified",
    "-no-kvu,--no-kv-unified",
    "--swa-full",
    "--cache-idle-slots",
    "--no-cache-idle-slots",
    "--warmup",
    "--no-warmup",
    "--perf",
    "--no-perf",
    "--check-tensors",
    "-e,--escape",
    "--no-skip-chat-parsing",
    "--spec-default",
    // Placement of weights, the KV cache and ops.
    "--mlock",
    "--mmap",
    "--no-mmap",
    "-dio,--direct-io",
    "-ndio,--no-direct-io",
    "--no-host",
    "-kvo,--kv-offload",
    "-nkvo,--no-kv-offload",
    "--op-offload",
    "--no-op-offload",
    "-bs,--backend-sampling",
    "-cmoed,--cpu-moe-draft,--spec-draft-cpu-moe",
    "--spec-draft-backend-sampling",
    "--no-spec-draft-backend-sampling",
    // Details of unsupported features: adapters.
    "--lora-init-without-apply",
    // The page, the routes and the log are samovar's own.
    "--props",
    "--reuse-port",
    "--no-ui-mcp-proxy,--no-webui-mcp-proxy",
    "-no-ag,--no-agent",
    "--log-prefix",
    "--no-log-prefix",
    "--no-log-jsonl",
    "--verbose-prompt",
};

struct IgnoredFlagWithWarning {
  const char* names;
  bool takes_value;
  const char* warning;
};

constexpr const char* kNoTools = "samovar runs no tools and reaches no MCP servers. Clients can offer their own tools.";
constexpr IgnoredFlagWithWarning kIgnoredFlagsWithWarnings[] = {
    {"--no-jinja", false, "Chat templates always run as Jinja here. --chat-template NAME chooses a built-in one."},
    {"--path", true, "samovar serves its own web page, and no folder of files."},
    {"--log-jsonl", false, "The log is plain text, on standard error."},
    {"--tools", true, kNoTools},
    {"--tools-runtime", true, kNoTools},
    {"--mcp-servers-config", true, kNoTools},
    {"--mcp-servers-json", true, kNoTools},
    {"-ag,--agent", false, kNoTools},
    {"--ui-mcp-proxy,--webui-mcp-proxy", false, kNoTools}};

constexpr std::pair<const char*, const char*> kUnsupportedFlags[] = {
    {"--lora,--lora-scaled", "samovar applies no adapters. Merge the adapter into the model."},
    {"--control-vector,--control-vector-scaled,--control-vector-layer-range",
     "samovar applies no control vectors or other adapters. Leave it out."},
    {"-mv,--model-vocoder,-hfv,-hfrv,--hf-repo-v,-hffv,--hf-file-v,--tts-use-guide-tokens",
     "samovar makes no sound. Leave it out."},
    {"--license", "samovar is under the MIT licence."},
    {"--rpc", "Let mpirun spread a model over several machines."},
    {"-mu,--model-url,-dr,--docker-repo",
     "Download the file and give -m its path. -hf takes addresses on Hugging Face."},
    {"-cl,--cache-list", "Use 'samovar list'."},
    {"--usage", "Use --help."},
    {"--completion-bash", "Completions are installed with the program."},
    {"--no-escape", "Write each backslash twice."},
    {"--skip-chat-parsing", "Use --reasoning-format none, and send no tools."},
    {"--log-prompts-dir", "Prompts are never logged. /apply-template shows one."},
    {"--connect,--connect-code", "Use a tunnel of your own, such as SSH's."},
    {"--spec-synth-len,--spec-synth-rates",
     "A draft token counts only if it is accepted. Measure with 'samovar bench'."}};

void declare_shorthands(Command& command) {
  command.section("llama-server's shorthands for a model and its port");
  const auto add = [&](const std::string& name, const std::string& model, const std::string& port,
                       std::vector<Setting> settings = {}) {
    settings.push_back({"hf-repo", fmt::format("ggml-org/{}-GGUF", model)});
    settings.push_back({"port", port});
    command.shorthand(name, fmt::format("{} on port {}", model, port), std::move(settings));
  };
  const Setting draft{"hf-repo-draft", "ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF"};
  const std::vector<Setting> sampling{{"temp", "1"}, {"top-p", "1"}, {"top-k", "0"}, {"min-p", "0.01"}};
  add("--fim-qwen-1.5b-default", "Qwen2.5-Coder-1.5B-Q8_0", "8012");
  add("--fim-qwen-3b-default", "Qwen2.5-Coder-3B-Q8_0", "8012");
  add("--fim-qwen-7b-default", "Qwen2.5-Coder-7B-Q8_0", "8012");
  add("--fim-qwen-7b-spec", "Qwen2.5-Coder-7B-Q8_0", "8012", {draft});
  add("--fim-qwen-14b-spec", "Qwen2.5-Coder-14B-Q8_0", "8012", {draft});
  add("--fim-qwen-30b-default", "Qwen3-Coder-30B-A3B-Instruct-Q8_0", "8012");
  add("--gpt-oss-20b-default", "gpt-oss-20b", "8013", sampling);
  add("--gpt-oss-120b-default", "gpt-oss-120b", "8013", sampling);
  add("--vision-gemma-4b-default", "gemma-3-4b-it-qat", "8014");
  add("--vision-gemma-12b-default", "gemma-3-12b-it-qat", "8014");
  command.unsupported("--embd-gemma-default",
                      "samovar cannot run EmbeddingGemma. Give -hf a BERT model, such as MiniLM.");
}

}  // namespace

void LlamaServerFlags::declare_ignored(Command& command) {
  const auto note = [this](const std::string& names) {
    return [this, name = split_list(names).front()](const auto&...) { ignored_.insert(name); };
  };
  command.section("Accepted from llama-server's command lines, and without effect");
  for (const char* names : kIgnoredOptions) command.option(names, "X", "", note(names));
  for (const char* names : kIgnoredOptionsOrSwitches) command.option_or_switch(names, "", note(names));
  for (const char* names : kIgnoredSwitches) command.flag(names, "", note(names));
  for (const IgnoredFlagWithWarning& flag : kIgnoredFlagsWithWarnings) {
    const auto warn = [this, flag, note_it = note(flag.names)](const auto&...) {
      note_it();
      warnings_.insert(flag.warning);
    };
    if (flag.takes_value) {
      command.option(flag.names, "X", "", warn);
    } else {
      command.flag(flag.names, "", warn);
    }
  }
}

void LlamaServerFlags::declare(Command& command, ModelOptions& model, GenerationFlags& generation) {
  command.section("Context and memory");
  command.option("--kv-unified-per-slot", "N", "A further limit on -c", into_integer(context_per_slot_, 1));
  declare_shorthands(command);
  declare_ignored(command);
  for (const auto& [names, remedy] : kUnsupportedFlags) command.unsupported(names, remedy);
  command.section("");
  command.action_flag("--version", "", [] { print("samovar " SAMOVAR_VERSION "\n"); });
  command.option("--adaptive-target", "", "", [](const std::string& value) {
    if (read_real(value) >= 0) fail("samovar has no adaptive-p sampler. Leave out --adaptive-target.");
  });
  command.option("-ctx", "", "", into_integer(context_per_slot_, 1));  // a misprint for -c in llama-server's README
  command.after_parse([&, this] { adjust(model, generation); });

  command.reads_environment("LLAMA_ARG_", {{"LLAMA_API_KEY", "--api-key"},
                                           {"LLAMA_OFFLINE", "--offline"},
                                           {"LLAMA_LOG_FILE", "--log-file"},
                                           {"LLAMA_LOG_VERBOSITY", "--log-verbosity"},
                                           {"LLAMA_LOG_PREFIX", "--log-prefix"},
                                           {"LLAMA_LOG_TIMESTAMPS", "--log-timestamps"},
                                           {"LLAMA_LOG_COLORS", "--log-colors"},
                                           {"LLAMA_CHAT_TEMPLATE_KWARGS", "--chat-template-kwargs"},
                                           {"LLAMA_ARG_CHECKPOINT_EVERY_NT", "--checkpoint-every-n-tokens"},
                                           {"LLAMA_ARG_N_PARALLEL", "--parallel"},
                                           {"LLAMA_ARG_BATCH", "--batch-size"},
                                           {"LLAMA_ARG_UBATCH", "--ubatch-size"},
                                           {"LLAMA_ARG_DIO", "--direct-io"},
                                           {"LLAMA_ARG_ROPE_SCALING_TYPE", "--rope-scaling"},
                                           {"LLAMA_ARG_CHECKPOINT_MIN_SPACING_NT", "--checkpoint-min-step"},
                                           {"LLAMA_ARG_STATIC_PATH", "--path"},
                                           {"LLAMA_ARG_THINK", "--reasoning-format"},
                                           {"LLAMA_ARG_THINK_BUDGET", "--reasoning-budget"},
                                           {"LLAMA_ARG_THINK_BUDGET_MESSAGE", "--reasoning-budget-message"},
                                           {"LLAMA_ARG_SPEC_DRAFT_HF_REPO", "--spec-draft-hf"},
                                           {"LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K", "--spec-draft-type-k"},
                                           {"LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V", "--spec-draft-type-v"},
                                           {"LLAMA_ARG_ENDPOINT_METRICS", "--metrics"},
                                           {"LLAMA_ARG_ENDPOINT_PROPS", "--props"},
                                           {"LLAMA_ARG_ENDPOINT_SLOTS", "--slots"}});
}

void LlamaServerFlags::adjust(ModelOptions& model, GenerationFlags& generation) {
  if (generation.drop_unused_keep()) ignored_.insert("--keep");
  if (context_per_slot_) model.memory.context = std::min(model.memory.context.value_or(SIZE_MAX), *context_per_slot_);
  DeviceOptions& device = model.device;
  device.takes_foreign_names = true;
  for (const std::optional<std::string>& names : {device.names, device.draft_names}) {
    if (!names || !is_foreign_device(*names)) continue;
    warnings_.insert(fmt::format(
        "This build lacks that back end, so in place of {} it takes the GPUs that it finds, numbered from the "
        "best, or else the CPU. See --list-devices.",
        *names));
  }
}

void LlamaServerFlags::report() const {
  if (!ignored_.empty()) log_info("These flags have no effect here: {}.", fmt::join(ignored_, " "));
  for (const std::string& warning : warnings_) log_warning("{}", warning);
}

}  // namespace samovar::cli
