#include "cli/llama_server_flags.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"

namespace samovar::cli {
namespace {

// None of these changes what the model writes. They tune what samovar works out for itself, or ask for what it
// always does.
constexpr const char* kIdleOptions[] = {"-b,--batch-size",
                                        "-ub,--ubatch-size",
                                        "-tb,--threads-batch",
                                        "--threads-http",
                                        "-mg,--main-gpu",
                                        "-fit,--fit",
                                        "-dt,--defrag-thold",
                                        "--cache-reuse",
                                        "-sps,--slot-prompt-similarity",
                                        "-ctxcp,--ctx-checkpoints,--swa-checkpoints",
                                        "--numa",
                                        "--prio",
                                        "--poll",
                                        "--draft-min,--spec-draft-n-min",
                                        "--draft-p-min,--spec-draft-p-min",
                                        "--spec-type",
                                        "-ngld,--gpu-layers-draft,--spec-draft-ngl,--n-gpu-layers-draft",
                                        "-devd,--device-draft,--spec-draft-device",
                                        "-cd,--ctx-size-draft",
                                        "-td,--threads-draft,--spec-draft-threads",
                                        "-ctkd,--cache-type-k-draft,--spec-draft-type-k",
                                        "-ctvd,--cache-type-v-draft,--spec-draft-type-v"};
constexpr const char* kIdleSwitches[] = {"--jinja",
                                         "-cb,--cont-batching",
                                         "-kvu,--kv-unified",
                                         "--swa-full",
                                         "--mlock",
                                         "--mmap",
                                         "--no-mmap",
                                         "--warmup",
                                         "--no-warmup",
                                         "-kvo,--kv-offload",
                                         "-nkvo,--no-kv-offload",
                                         "--no-mmproj,--no-mmproj-auto"};

}  // namespace

void LlamaServerFlags::declare(Command& command) {
  const auto note = [this](const std::string& names) {
    return [this, name = split_list(names).front()](const auto&...) { given_.insert(name); };
  };
  command.section("Accepted from llama-server's command lines, and without effect");
  for (const char* names : kIdleOptions) command.option(names, "X", "", note(names));
  command.option_or_switch("-fa,--flash-attn", "", note("-fa"));
  for (const char* names : kIdleSwitches) command.flag(names, "", note(names));
  command.section("");
  command.flag("--no-jinja", "", [] { fail("Chat templates always run as Jinja here. Leave out --no-jinja."); });
  command.option("-hfd,--hf-repo-draft", "", "", [](const std::string&) {
    fail("Download a draft model with 'samovar pull', and give -md the path that it prints.");
  });

  command.reads_environment("LLAMA_ARG_", {{"LLAMA_API_KEY", "--api-key"},
                                           {"LLAMA_ARG_N_PARALLEL", "--parallel"},
                                           {"LLAMA_ARG_BATCH", "--batch-size"},
                                           {"LLAMA_ARG_UBATCH", "--ubatch-size"},
                                           {"LLAMA_ARG_THINK", "--reasoning-format"},
                                           {"LLAMA_ARG_THINK_BUDGET", "--reasoning-budget"},
                                           {"LLAMA_ARG_ENDPOINT_METRICS", "--metrics"},
                                           {"LLAMA_ARG_ENDPOINT_SLOTS", "--slots"}});
}

void LlamaServerFlags::report() const {
  if (!given_.empty()) log_info("These flags have no effect here: {}.", fmt::join(given_, " "));
}

}  // namespace samovar::cli
