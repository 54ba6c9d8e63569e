#include "api/known_fields.h"

#include <algorithm>

#include "base/error.h"

namespace samovar {
namespace {

// clang-format off
constexpr std::string_view kHarmlessPaths[] = {
    // Identity and billing
    "model", "user", "metadata", "client_metadata", "safety_identifier", "request_id", "session_id", "user_profile_id",
    "workspace_id", "billing_policy", "access_programs", "fallback_credit_token", "betas", "anthropic_beta",
    "anthropic_version", "diagnostics",
    // Routing and speed
    "store", "service_tier", "speed", "priority", "inference_geo", "storage_routing", "background_options",
    "server_timeout_minutes", "fallbacks", "prediction", "backend_sampling", "t_max_prompt_ms", "stream_interval",
    "guided_decoding_backend", "speculative", "speculative.n_max", "speculative.n_min", "speculative.p_min",
    "speculative.type", "speculative.ngram_size_n", "speculative.ngram_size_m", "speculative.ngram_min_hits",
    "stream_options.include_obfuscation", "stream_options.reasoning_summary_delivery",
    // Cache hints
    "cache_control", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options.mode",
    "prompt_cache_options.ttl", "prompt_cache_options.comparison_response_id", "n_cache_reuse", "message_delimiters",
    // Hints that only their vendor's models understand
    "verbosity", "text.verbosity", "personality", "reasoning.summary", "reasoning.generate_summary", "reasoning.mode",
    "output_config.task_budget", "thinking.block_binding",
    // Settings of features that are absent or refused
    "max_tool_calls", "image", "media_io_kwargs", "mm_processor_kwargs", "return_mm_kwargs", "return_token_offsets",
    "routed_experts_prompt_start", "spaces_between_special_tokens", "adaptive_decay",
    "reasoning_control", "grammar_triggers"};

// Keys that are harmless in any nested object: messages, items, parts, tools and formats.
constexpr std::string_view kHarmlessInnerKeys[] = {
    "type", "id", "index", "status", "phase", "caller", "created_by", "execution", "async", "metadata",
    "internal_chat_message_metadata_passthrough", "provider_specific_fields", "cache_control",
    "prompt_cache_breakpoint", "annotations", "citations", "logprobs", "parsed", "parsed_arguments", "parsed_output",
    "signature", "encrypted_content", "toolset_name", "eager_input_streaming", "max_characters",
    "omitted_result_count"};
// clang-format on

struct UnsupportedField {
  std::string_view key;
  std::string_view off;  // the JSON value that disables the feature, and is accepted; empty if there is none
  std::string_view reason;
};

constexpr std::string_view kNoSampler = "samovar lacks that sampler";
constexpr std::string_view kNoState = "samovar stores no conversation, so send the whole history";
constexpr std::string_view kNoHostedTool = "samovar runs no tool, so declare it as a function and run it yourself";
constexpr std::string_view kFromTemplate = "the chat template decides the syntax of a reply";
constexpr std::string_view kNoPlugin = "samovar has no counterpart";

constexpr UnsupportedField kUnsupportedFields[] = {
    // OpenAI's
    {"audio", "", "this model writes text only"},
    {"modalities", R"(["text"])", "this model writes text only"},
    {"moderation", "", "samovar moderates nothing"},
    {"web_search_options", "", kNoHostedTool},
    {"functions", "[]", "give them as 'tools'"},
    {"previous_response_id", "", kNoState},
    {"conversation", "", kNoState},
    {"background", "false", "samovar stores no response"},
    // Anthropic's
    {"container", "", kNoHostedTool},
    {"mcp_servers", "[]", kNoHostedTool},
    {"compaction", "", "ask for a summary in a message"},
    {"thread", "", kNoState},
    {"resumption", R"({"type":"disabled"})", "send the cut reply back as the last message, and it is continued"},
    // llama-server's
    {"tfs_z", "1", kNoSampler},
    {"lora", "[]", "adapters are not supported"},
    {"post_sampling_probs", "false", "probabilities are those before sampling"},
    {"n_discard", "0", "a context shift drops half"},
    {"verbose", "false", "/apply-template shows the prompt"},
    {"grammar_lazy", "false", "a grammar holds from the first token"},
    {"chat_format", "0", kFromTemplate},
    {"chat_parser", R"("")", kFromTemplate},
    {"generation_prompt", R"("")", kFromTemplate},
    {"parse_tool_calls", "true", "calls are always read; use tool_choice to turn them off"},
    {"reasoning_budget_start_tag", R"("")", kFromTemplate},
    {"reasoning_budget_end_tag", R"("")", kFromTemplate},
    {"reasoning_budget_end_tags", "[]", kFromTemplate},
    // vLLM's
    {"use_beam_search", "false", kNoSampler},
    {"length_penalty", "1", kNoSampler},
    {"watermarking", "false", kNoSampler},
    {"repetition_detection", "", "use 'dry_multiplier' against repeats"},
    {"prompt_logprobs", "", "use 'echo' and 'logprobs' on /v1/completions"},
    {"logprob_token_ids", "[]", "use 'top_logprobs'"},
    {"return_token_ids", "false", "log probabilities carry the ids"},
    {"return_tokens_as_token_ids", "false", "log probabilities carry the ids"},
    {"return_prompt_text", "false", "/apply-template shows the prompt"},
    {"chat_template", "", "choose the template when the model is loaded"},
    {"guided_whitespace_pattern", "", "use 'grammar' to choose the white space"},
    {"structural_tag", "", "use 'grammar'"},
    {"prompt_embeds", "", "a prompt is text or tokens"},
    {"logits_processors", "[]", kNoPlugin},
    {"kv_transfer_params", "{}", kNoPlugin},
    {"ec_transfer_params", "{}", kNoPlugin},
    {"vllm_xargs", "{}", kNoPlugin},
};

}  // namespace

bool is_harmless_field(std::string_view path) {
  if (std::ranges::count(kHarmlessPaths, path) > 0) return true;
  const size_t dot = path.rfind('.');
  return dot != std::string_view::npos && std::ranges::count(kHarmlessInnerKeys, path.substr(dot + 1)) > 0;
}

void refuse_unsupported_fields(const Fields& body) {
  for (const auto& [key, off, reason] : kUnsupportedFields) {
    const Json* value = body.find(key);
    if (value == nullptr || (!off.empty() && *value == Json::parse(off))) continue;
    body.refuse(key, fmt::format("left out{}{}: {}", off.empty() ? "" : " or ", off, reason));
  }
  if (body.real("adaptive_target").value_or(-1) >= 0)
    body.refuse("adaptive_target", fmt::format("left out or negative: {}", kNoSampler));
}

}  // namespace samovar
