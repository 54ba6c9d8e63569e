#include "cli/flags/generation_flags.h"

#include <cmath>

namespace samovar::cli {

void GenerationFlags::declare(Command& command) {
  command.option("-n,--predict,--n-predict", "N", "The most tokens to generate (default -1: no limit)",
                 into_integer(max_tokens_, -2));
  command.flag("--ignore-eos", "Never let the model end its text", ignore_eos_);
  command.flag("--context-shift", "Go on when the context is full, by dropping its oldest tokens", context_shift_);
  command.flag("--no-context-shift", "Stop when the context is full (default)", context_shift_, false);
  command.option("--keep", "N", "Tokens at the start that a shift keeps (-1: the prompt, or a chat's system prompt)",
                 into_integer(keep_, -1));
  declare_sampling(command);
  declare_sampler_order_and_mirostat(command);
}

void GenerationFlags::declare_sampling(Command& command) {
  const auto set = [this](auto SamplingOptions::*member, auto value) {
    changes_.emplace_back([=](SamplingOptions& options) { options.*member = value; });
  };
  const auto real = [set](float SamplingOptions::*member) {
    return [=](const std::string& value) { set(member, read_real(value)); };
  };
  command.section("Sampling (defaults: the model's own, or else as shown)");
  command.option("--temp,--temperature", "X", "Temperature (0.8); 0 takes the likeliest token",
                 real(&SamplingOptions::temperature));
  command.option("--dynatemp-range", "X", "Dynamic temperature: vary it by up to X with the entropy (0)",
                 real(&SamplingOptions::dynatemp_range));
  command.option("--dynatemp-exp", "X", "Dynamic temperature: the entropy's exponent (1)",
                 real(&SamplingOptions::dynatemp_exponent));
  command.option("--top-nsigma,--top-n-sigma", "X", "Keep logits within X standard deviations of the top (-1: all)",
                 real(&SamplingOptions::top_n_sigma));
  command.option("--top-k", "N", "Keep the N likeliest tokens (40); 0 for all", [set](const std::string& value) {
    set(&SamplingOptions::top_k, static_cast<size_t>(std::max<int64_t>(read_integer(value, -1), 0)));
  });
  command.option("--top-p", "X", "Keep the likeliest tokens up to this total probability (0.95)",
                 real(&SamplingOptions::top_p));
  command.option("--min-p", "X", "Drop tokens below X times the top probability (0.05)", real(&SamplingOptions::min_p));
  command.option("--repeat-penalty", "X", "Divide recent tokens' logits by this (1)",
                 real(&SamplingOptions::repeat_penalty));
  command.option("--presence-penalty", "X", "Subtract this from recent tokens' logits (0)",
                 real(&SamplingOptions::presence_penalty));
  command.option("--frequency-penalty", "X", "Subtract this from a recent token's logit for each occurrence (0)",
                 real(&SamplingOptions::frequency_penalty));
  command.option("--repeat-last-n", "N", "Tokens that count as recent (64); -1 for all",
                 [set](const std::string& value) {
                   set(&SamplingOptions::penalty_window, static_cast<size_t>(read_integer(value, -1)));
                 });
  command.option("--typical,--typical-p", "X", "Keep the most typical tokens up to this total probability (1)",
                 real(&SamplingOptions::typical_p));
  command.option("--xtc-probability", "X", "XTC: how often to remove the likeliest tokens (0)",
                 real(&SamplingOptions::xtc_probability));
  command.option("--xtc-threshold", "X", "XTC: the least probability of a token that it removes (0.1)",
                 real(&SamplingOptions::xtc_threshold));
  const auto dry = [this](auto DryOptions::*member, auto read) {
    return [this, member, read](const std::string& text) {
      changes_.emplace_back([member, value = read(text)](SamplingOptions& options) { options.dry.*member = value; });
    };
  };
  const auto count = [](const std::string& text) { return static_cast<size_t>(read_integer(text, -1)); };
  command.option("--dry-multiplier", "X", "DRY: penalize tokens that lengthen a repeat (0)",
                 dry(&DryOptions::multiplier, read_real));
  command.option("--dry-base", "X", "DRY: the penalty's growth with each token (1.75)",
                 dry(&DryOptions::base, read_real));
  command.option("--dry-allowed-length", "N", "DRY: the longest repeat without a penalty (2)",
                 dry(&DryOptions::allowed_length, count));
  command.option("--dry-penalty-last-n", "N", "DRY: tokens in which to look for repeats (64); -1 for all",
                 dry(&DryOptions::window, count));
  command.option("--dry-sequence-breaker", "TEXT", "DRY: text that ends a repeat, in place of \\n : \" and *; or none",
                 [this](const std::string& value) {
                   if (!dry_breakers_ || value == "none") dry_breakers_.emplace();
                   if (value != "none") dry_breakers_->push_back(unescape(value));
                 });
  command.option("-l,--logit-bias", "TOKEN+X", "Add to a token's logit, as in 15043+1 or 15043-inf",
                 [this](const std::string& value) {
                   const size_t sign = value.find_first_of("+-");
                   if (sign == 0 || sign == std::string::npos) throw Expected("a token and a bias, as in 15043+1");
                   const auto token = id_at<TokenId>(read_integer(value.substr(0, sign), 0));
                   changes_.emplace_back([token, bias = read_real(value.substr(sign))](SamplingOptions& options) {
                     options.logit_bias[token] += bias;
                   });
                 });
  command.option("-s,--seed", "N", "Seed of the random choices (-1: a new one each time)",
                 [set](const std::string& value) {
                   const int64_t seed = read_integer(value, -1, INT64_MAX);
                   set(&SamplingOptions::seed, seed < 0 ? std::nullopt : std::optional<uint64_t>(seed));
                 });
}

void GenerationFlags::declare_sampler_order_and_mirostat(Command& command) {
  const auto set_order = [this](const SamplerOrder& order) {
    changes_.emplace_back([order](SamplingOptions& options) { options.order = order; });
  };
  command.option("--samplers", "NAME;...",
                 "The samplers in order (penalties; dry; top_n_sigma; top_k; typ_p; top_p; min_p; xtc; temperature)",
                 [set_order](std::string value) {
                   std::ranges::replace(value, ';', ',');
                   set_order(samplers_from_names(split_list(value)));
                 });
  command.option("--sampling-seq,--sampler-seq", "LETTERS", "The same in letters (edskypmxt)",
                 [set_order](const std::string& value) { set_order(samplers_from_letters(value)); });
  command.alternatives("--samplers,--sampling-seq");
  const auto mirostat = [this](auto MirostatOptions::*member, auto read) {
    return [this, member, read](const std::string& text) {
      changes_.emplace_back(
          [member, value = read(text)](SamplingOptions& options) { options.mirostat.*member = value; });
    };
  };
  command.option("--mirostat", "N", "Mirostat 1 or 2, in place of all samplers but the temperature (0: off)",
                 mirostat(&MirostatOptions::version, [](const std::string& text) { return read_integer(text, 0, 2); }));
  command.option("--mirostat-ent", "X", "Mirostat's target entropy, in bits (5)",
                 mirostat(&MirostatOptions::tau, read_real));
  command.option("--mirostat-lr", "X", "Mirostat's learning rate (0.1)", mirostat(&MirostatOptions::eta, read_real));
}

// As in llama.cpp, --keep does not count a BOS. The service keeps at least one token, and at most the prompt.
size_t GenerationFlags::tokens_to_keep(const Model& model, std::span<const TokenId> start, bool is_chat) const {
  if (keep_.value_or(is_chat ? -1 : 0) == -1) return start.size();
  const bool has_bos = !start.empty() && start.front() == model.tokenizer().bos();
  return keep_.value_or(0) + (has_bos ? 1 : 0);
}

ModelDefaults GenerationFlags::applied_to(ModelDefaults defaults, const Model& model) const {
  if (keep_ && !context_shift_) fail("--keep says what a context shift keeps. Add --context-shift, or leave it out.");
  Request request = model.make_request({});
  for (const auto& change : changes_) change(request.sampling);
  if (dry_breakers_) request.sampling.dry.is_break = model.token_contains_any(*dry_breakers_);
  if (max_tokens_ >= 0) request.max_tokens = max_tokens_;
  if (ignore_eos_) {
    for (const TokenId token : request.stop_tokens) request.sampling.logit_bias[token] = -INFINITY;
  }
  // llama.cpp's -n -2 means "until the context is full".
  if (context_shift_ && max_tokens_ != -2) request.shift_keep_tokens = 1;
  request.sampling.check(model.plan().vocabulary_size());
  defaults.params = std::move(request);
  return defaults;
}

}  // namespace samovar::cli
