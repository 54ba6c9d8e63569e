#include "engine/model.h"

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "base/log.h"
#include "base/strings.h"
#include "models/families.h"

namespace samovar {
namespace {

void report_unquantized(const Plan& plan, BlockType wanted) {
  size_t count = 0;
  size_t left = 0;
  const auto look_at = [&](const Projection& projection) {
    ++count, left += plan[projection.matrix].type != wanted ? 1 : 0;
  };
  for (const Op& op : plan.ops) {
    const auto* linear = std::get_if<ops::Linear>(&op.kind);
    if (linear == nullptr) continue;
    look_at(linear->projection);
    if (linear->multiplier) look_at(*linear->multiplier);
  }
  if (left == 0) return;
  log_warning(
      "{} of {} matrices are not made {}: they are quantized already, or their rows are no multiple of 32 long.", left,
      count, format_of(wanted).name);
}

}  // namespace

Plan plan_for(const Checkpoint& checkpoint, const ModelOptions& options) {
  Plan plan = describe_model(checkpoint, options.quantize);
  apply_cache_options(options.cache, plan);
  const bool default_cache = options.cache.key_type == CacheType::f16 && options.cache.value_type == CacheType::f16;
  if (options.backend == BackendKind::reference && !default_cache) {
    fail("The reference back end keeps its cache in 64-bit floats, not as {} and {}. Leave out -ctk and -ctv.",
         name_of(options.cache.key_type), name_of(options.cache.value_type));
  }
  return plan;
}

MemoryPlan memory_for(const Plan& plan, const ModelOptions& options, uint64_t program) {
  MemoryOptions wanted = options.memory;
  wanted.outputs = std::max(wanted.outputs, options.parallel);
  return plan_memory(plan, wanted, program, [&](const BackendLimits& limits) {
    return options.backend == BackendKind::cpu ? cpu_footprint(plan, limits, {options.thread_count})
                                               : reference_footprint(plan, limits);
  });
}

Model::Model(const std::filesystem::path& path, ModelOptions options)
    : checkpoint_(Checkpoint::open(path)),
      options_(std::move(options)),
      plan_(plan_for(checkpoint_, options_)),
      tokenizer_(Tokenizer::load(checkpoint_)),
      memory_(memory_for(plan_, options_)) {}

Request Model::make_request(std::vector<TokenId> prompt) const {
  Request request{.prompt = std::move(prompt), .sampling = SamplingOptions::recommended_for(checkpoint_)};
  for (size_t token = 0; token < std::min(tokenizer_.size(), plan_.vocabulary_size()); ++token) {
    if (tokenizer_.ends_generation(id_at<TokenId>(token))) request.stop_tokens.push_back(id_at<TokenId>(token));
  }
  request.sampling.dry.is_break = token_holds({"\n", ":", "\"", "*"});
  return request;
}

std::function<bool(TokenId)> Model::token_holds(std::vector<std::string> texts) const {
  std::erase(texts, "");
  return [this, texts = std::move(texts)](TokenId token) {
    return std::ranges::any_of(texts, [&](const std::string& text) { return contains(tokenizer_.piece(token), text); });
  };
}

void Model::check(const Request& request) const {
  if (plan_.position_limit && request.prompt.size() > *plan_.position_limit) {
    fail("The prompt has {} tokens, but this model has at most {} positions. Shorten the prompt.",
         request.prompt.size(), *plan_.position_limit);
  }
  check_request(request, context(), plan_.vocabulary_size());
}

Engine Model::start(const StoreWatcher& watcher) const {
  require_fit(memory_);
  if (watcher && options_.backend != BackendKind::cpu)
    fail("Only the CPU back end can measure the cache. Leave out --backend.");
  if (options_.quantize) report_unquantized(plan_, *options_.quantize);
  if (context() > plan_.trained_context) {
    log_warning("The model was trained on {} tokens of context. Expect nonsense beyond that.", plan_.trained_context);
  } else if (!options_.memory.context && context() < options_.memory.longest_default_context) {
    log_info("The context is {} tokens, {}. Set it with -c.", context(),
             context() == plan_.trained_context
                 ? "the model's own"
                 : fmt::format("which is what fits of the model's {}", plan_.trained_context));
  }
  const CpuOptions cpu{.thread_count = options_.thread_count,
                       .copied = [this](std::span<const std::byte> bytes) { checkpoint_.release(bytes); },
                       .watcher = watcher};
  log_debug("{} threads, {} kernels, {} of weights, a pool of up to {}.", cpu.thread_count, cpu.kernels->name,
            format_bytes(memory_.weights), format_bytes(memory_.pool()));
  return {options_.backend == BackendKind::cpu ? make_cpu_backend(plan_, memory_.limits, cpu)
                                               : make_reference_backend(plan_, options_.thread_count),
          {.scheduling = {memory_.limits, options_.parallel, !plan_.position_limit},
           .vocabulary_size = plan_.vocabulary_size(),
           .page_bytes = memory_.page}};
}

}  // namespace samovar
