// The body of /props, and the `generation_settings` that /completion repeats in its reply.
#include <algorithm>
#include <cmath>

#include "api/queries.h"
#include "service/picture_prompt.h"

namespace samovar {
namespace {

constexpr std::string_view kBuildInfo = "samovar " SAMOVAR_VERSION;

// Widens a float so that JSON shows 0.8F as 0.8, and not as 0.800000011920929.
double as_written(float value) {
  return std::isfinite(value) ? Json::parse(fmt::format("{}", value)).get<double>() : value;
}

Json describe_placement(const Offload& offload) {
  Json devices = Json::array();
  for (const GpuLayers& part : offload.gpus) {
    devices.push_back({{"name", part.gpu.name()},
                       {"model", part.gpu.device.model},
                       {"first_layer", part.first},
                       {"layers", part.count}});
  }
  return {{"device", offload.device_names()},
          {"device_model", offload.uses_gpu() ? Json(offload.device_models()) : Json()},
          {"devices", devices},
          {"gpu_layers", offload.layers},
          {"cpu_layers", offload.layer_count - offload.layers}};
}

Json describe_offload(const MemoryPlan& memory) {
  Json offload = describe_placement(memory.offload);
  offload["cpu_moe_layers"] = memory.offload.cpu_expert_layers;
  offload["draft"] = memory.draft_offload.layer_count > 0 ? describe_placement(memory.draft_offload) : Json();
  offload["notes"] = memory.offload.notes;
  return offload;
}

Json describe_ranks(const Model& model) {
  const std::optional<cluster::Split> split = model.split();
  if (!split) return {};
  const cluster::Link* link = model.options().ranks.link.get();
  const MemoryPlan& all = model.memory();
  Json each = Json::array();
  for (size_t rank = 0; rank < split->shares.size(); ++rank) {
    const MemoryPlan& memory = link == nullptr ? all.gpu_ranks[rank] : rank == 0 ? all : all.other_ranks[rank - 1];
    each.push_back({{"host", link == nullptr ? std::string(cluster::kThreadsHost) : link->host(rank)},
                    {"weights_bytes", memory.weights + memory.mapped},
                    {"offload", describe_offload(memory)}});
  }
  return {{"mode", split->name()}, {"ranks", each}};
}

// JSON has no infinity, so a banned token's bias is null.
Json describe_biases(const SamplingOptions& sampling) {
  Json biases = Json::array();
  for (const auto& [token, bias] : sampling.logit_bias)
    biases.push_back({{"token", token}, {"bias", std::isinf(bias) ? Json() : Json(as_written(bias))}});
  return biases;
}

// A count of SIZE_MAX, which means all, becomes -1.
Json describe_sampling(const SamplingOptions& sampling) {
  Json samplers = Json::array();
  for (const SamplerKind kind : sampling.order) samplers.push_back(name_of(kind));
  return {{"seed", sampling.seed.value_or(UINT32_MAX)},
          {"temperature", as_written(sampling.temperature)},
          {"dynatemp_range", as_written(sampling.dynatemp_range)},
          {"dynatemp_exponent", as_written(sampling.dynatemp_exponent)},
          {"top_k", static_cast<int64_t>(sampling.top_k)},
          {"top_p", as_written(sampling.top_p)},
          {"min_p", as_written(sampling.min_p)},
          {"top_n_sigma", as_written(sampling.top_n_sigma)},
          {"typical_p", as_written(sampling.typical_p)},
          {"xtc_probability", as_written(sampling.xtc_probability)},
          {"xtc_threshold", as_written(sampling.xtc_threshold)},
          {"repeat_last_n", static_cast<int64_t>(sampling.penalty_window)},
          {"repeat_penalty", as_written(sampling.repeat_penalty)},
          {"presence_penalty", as_written(sampling.presence_penalty)},
          {"frequency_penalty", as_written(sampling.frequency_penalty)},
          {"dry_multiplier", as_written(sampling.dry.multiplier)},
          {"dry_base", as_written(sampling.dry.base)},
          {"dry_allowed_length", static_cast<int64_t>(sampling.dry.allowed_length)},
          {"dry_penalty_last_n", static_cast<int64_t>(sampling.dry.window)},
          {"mirostat", sampling.mirostat.version},
          {"mirostat_tau", as_written(sampling.mirostat.tau)},
          {"mirostat_eta", as_written(sampling.mirostat.eta)},
          {"min_keep", sampling.min_keep},
          {"samplers", std::move(samplers)},
          {"logit_bias", describe_biases(sampling)}};
}

bool ignores_eos(const Request& params) {
  const auto is_banned = [&biases = params.sampling.logit_bias](TokenId token) {
    const auto bias = biases.find(token);
    return bias != biases.end() && bias->second == -INFINITY;
  };
  return !params.stop_tokens.empty() && std::ranges::all_of(params.stop_tokens, is_banned);
}

// What the chat template supports natively. Histories are rewritten to fit the template, so clients need not check.
Json describe_template(const TemplateTraits& traits) {
  return {{"supports_string_content", true},
          {"supports_system_role", traits.has_system},
          {"supports_tools", traits.shows_tools},
          {"supports_tool_calls", traits.shows_calls},
          {"supports_parallel_tool_calls", traits.shows_calls && traits.has_parallel_calls},
          {"supports_object_arguments", traits.shows_calls && !traits.arguments_as_text},
          {"supports_preserve_reasoning", traits.can_preserve_reasoning},
          {"supports_reasoning_effort", traits.reads_effort}};
}

}  // namespace

Json settings_of(const GenerationRequest& request) {
  const Request& params = request.params;
  const bool has_grammar = request.format && request.format->kind == AnswerFormat::Kind::gbnf;
  Json settings = describe_sampling(params.sampling);
  settings.update({{"n_predict", static_cast<int64_t>(params.max_tokens)},
                   {"max_tokens", static_cast<int64_t>(params.max_tokens)},
                   {"n_keep", static_cast<int64_t>(params.shift_keep_tokens.value_or(0))},
                   {"n_probs", request.top_logprobs.value_or(0)},
                   {"ignore_eos", ignores_eos(params)},
                   {"stop", request.stop_texts},
                   {"grammar", has_grammar ? request.format->source : Json("")},
                   {"lora", Json::array()}});
  return settings;
}

Json describe_properties(const ServedModel& served) {
  const Model& model = served.model();
  const TemplateTraits& traits = served.prompter().traits();
  const auto piece_of = [&](std::optional<TokenId> token) { return token ? served.tokenizer().piece(*token) : ""; };
  return {{"default_generation_settings",
           {{"n_ctx", model.context()}, {"params", settings_of({.params = served.defaults().params})}}},
          {"total_slots", model.options().parallel},
          {"model_alias", served.defaults().name},
          {"model_path", model.checkpoint().path().string()},
          {"modalities", {{"vision", model.vision() != nullptr}, {"video", false}, {"audio", false}}},
          {"media_marker", kMediaMarker},
          {"chat_template", served.prompter().chat_template().source()},
          {"chat_template_caps", describe_template(traits)},
          {"tool_call_syntax", traits.syntax.calls->name},
          {"bos_token", piece_of(served.tokenizer().bos())},
          {"eos_token", piece_of(served.tokenizer().eos())},
          {"offload", describe_offload(model.memory())},
          {"split", describe_ranks(model)},
          {"pre_encode", served.defaults().pre_encodes}};
}

Json describe_build() { return kBuildInfo; }

}  // namespace samovar
