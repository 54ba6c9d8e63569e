#include "engine/sampling/sampling_options.h"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "base/error.h"
#include "base/strings.h"
#include "formats/checkpoint.h"

namespace samovar {
namespace {

constexpr ptrdiff_t kMaxUsesOfSampler = 2;  // each may sort the whole vocabulary

struct SamplerName {
  std::string_view name;
  char letter;
  std::optional<SamplerKind> kind;
};

// The first name of a kind is its usual one.
constexpr SamplerName kSamplerNames[] = {{"penalties", 'e', SamplerKind::penalties},
                                         {"dry", 'd', SamplerKind::dry},
                                         {"top_n_sigma", 's', SamplerKind::top_n_sigma},
                                         {"top_k", 'k', SamplerKind::top_k},
                                         {"typ_p", 'y', SamplerKind::typical_p},
                                         {"typical_p", 'y', SamplerKind::typical_p},
                                         {"typical", 'y', SamplerKind::typical_p},
                                         {"typ", 'y', SamplerKind::typical_p},
                                         {"top_p", 'p', SamplerKind::top_p},
                                         {"nucleus", 'p', SamplerKind::top_p},
                                         {"min_p", 'm', SamplerKind::min_p},
                                         {"xtc", 'x', SamplerKind::xtc},
                                         {"temperature", 't', SamplerKind::temperature},
                                         {"temp", 't', SamplerKind::temperature},
                                         {"infill", 'i', SamplerKind::infill},
                                         {"tfs_z", 'f', std::nullopt},
                                         {"tfs", 'f', std::nullopt},
                                         {"adaptive_p", 'a', std::nullopt}};

// top_k, Top-K and topk are one name.
std::string bare_sampler_name(std::string_view name) {
  std::string bare = lower_cased(trimmed(name));
  std::erase_if(bare, [](char letter) { return letter == '_' || letter == '-'; });
  return bare;
}

}  // namespace

SamplerOrder default_sampler_order() {
  using enum SamplerKind;
  return {penalties, dry, top_n_sigma, top_k, typical_p, top_p, min_p, xtc, temperature};
}

std::string_view name_of(SamplerKind kind) { return std::ranges::find(kSamplerNames, kind, &SamplerName::kind)->name; }

SamplerOrder samplers_from_names(std::span<const std::string> names) {
  SamplerOrder order;
  for (const std::string& name : names) {
    const std::string bare = bare_sampler_name(name);
    if (bare.empty()) continue;
    const auto* found =
        std::ranges::find(kSamplerNames, bare, [](const SamplerName& known) { return bare_sampler_name(known.name); });
    if (found == std::end(kSamplerNames)) {
      fail(
          "There is no sampler '{:.40}'. Choose among penalties, dry, top_n_sigma, top_k, typ_p, top_p, min_p, xtc, "
          "temperature and infill.",
          name);
    }
    if (found->kind) order.push_back(*found->kind);
  }
  return order;
}

SamplerOrder samplers_from_letters(std::string_view letters) {
  SamplerOrder order;
  for (const char letter : letters) {
    const auto* found = std::ranges::find(kSamplerNames, letter, &SamplerName::letter);
    if (found == std::end(kSamplerNames)) fail("A sequence of samplers may hold only the letters of 'edskypmxti'.");
    if (found->kind) order.push_back(*found->kind);
  }
  return order;
}

SamplingOptions SamplingOptions::recommended_for(const Checkpoint& checkpoint, size_t vocabulary_size) {
  const Settings config = checkpoint.side_settings("generation_config.json");
  const auto setting = [&](std::string_view in_gguf, std::string_view in_config) {
    const std::string key = fmt::format("general.sampling.{}", in_gguf);
    const auto value = (checkpoint.overrides().has(key) ? checkpoint.overrides() : checkpoint.settings()).real(key);
    return value ? value : config.real(in_config);
  };
  SamplingOptions options;
  options.temperature = static_cast<float>(setting("temp", "temperature").value_or(options.temperature));
  options.top_p = static_cast<float>(setting("top_p", "top_p").value_or(options.top_p));
  options.min_p = static_cast<float>(setting("min_p", "min_p").value_or(options.min_p));
  options.repeat_penalty = static_cast<float>(setting("penalty_repeat", "repetition_penalty").value_or(1));
  const auto count = [](double value, size_t if_negative) {
    return value >= 0 ? static_cast<size_t>(std::min(value, 1e9)) : if_negative;
  };
  if (const auto top_k = setting("top_k", "top_k")) options.top_k = count(*top_k, 0);
  if (const auto window = setting("penalty_last_n", "")) options.penalty_window = count(*window, SIZE_MAX);
  if (config.flag("do_sample") == false) options.temperature = 0;
  for (const Settings::Integers& suppressed :
       {checkpoint.settings().one_or_more_integers("tokenizer.ggml.suppress_tokens"),
        config.one_or_more_integers("suppress_tokens")}) {
    for (const int64_t token : suppressed) {
      if (token >= 0 && std::cmp_less(token, vocabulary_size)) options.logit_bias[id_at<TokenId>(token)] = -INFINITY;
    }
  }
  return options;
}

void SamplingOptions::check(size_t vocabulary_size) const {
  const auto within = [](std::string_view name, float value, float lowest, float highest, std::string_view expected) {
    if (!(value >= lowest && value <= highest)) fail("The {} is {}, and must be {}.", name, value, expected);
  };
  within("temperature", temperature, -FLT_MAX, FLT_MAX, "a finite number");
  within("top-p", top_p, 0, 1, "from 0 to 1");
  within("min-p", min_p, 0, 1, "from 0 to 1");
  within("repeat penalty", repeat_penalty, 1e-6F, FLT_MAX, "more than 0");
  within("presence penalty", presence_penalty, -FLT_MAX, FLT_MAX, "a finite number");
  within("frequency penalty", frequency_penalty, -FLT_MAX, FLT_MAX, "a finite number");
  within("typical-p", typical_p, 0, 1, "from 0 to 1");
  within("XTC probability", xtc_probability, 0, 1, "from 0 to 1");
  within("XTC threshold", xtc_threshold, 0, 1, "from 0 to 1");
  within("DRY multiplier", dry.multiplier, 0, FLT_MAX, "0 or more");
  within("DRY base", dry.base, 1, FLT_MAX, "1 or more");
  within("top-n-sigma", top_n_sigma, -FLT_MAX, FLT_MAX, "a finite number");
  within("dynamic temperature's range", dynatemp_range, -FLT_MAX, FLT_MAX, "a finite number");
  within("dynamic temperature's exponent", dynatemp_exponent, 0, FLT_MAX, "0 or more");
  within("mirostat target", mirostat.tau, 0, FLT_MAX, "0 or more");
  within("mirostat learning rate", mirostat.eta, 0, FLT_MAX, "0 or more");
  if (mirostat.version > 2) fail("The mirostat version is {}, and must be 0, 1 or 2.", mirostat.version);
  for (const SamplerKind kind : order) {
    if (std::ranges::count(order, kind) > kMaxUsesOfSampler)
      fail("The sampler {} is listed too often. List each at most {} times.", name_of(kind), kMaxUsesOfSampler);
  }
  size_t banned = 0;
  for (const auto& [token, bias] : logit_bias) {
    if (index_of(token) >= vocabulary_size) {
      fail("A logit bias names token {}, but the model's tokens are 0 to {}.", static_cast<int>(token),
           vocabulary_size - 1);
    }
    within("logit bias", bias, -INFINITY, INFINITY, "a number");
    banned += bias == -INFINITY ? 1 : 0;
  }
  if (banned == vocabulary_size) fail("The logit bias bans every token. Allow at least one.");
}

}  // namespace samovar
