// Shared by `eval perplexity`, `eval kl` and `calibrate`: cuts a long text into windows of one context each.
#pragma once

#include <span>
#include <vector>

#include "cli/flags/model_flags.h"
#include "cli/flags/prompt_flags.h"

namespace samovar::cli {

constexpr size_t kLogitsPerStep = 64;

struct WindowFlags {
  PromptFlags text;
  size_t max_windows = SIZE_MAX;
  ModelFlags model;

  void declare(Command& command);

  // The window size is -c, or else the smaller of `fallback` and the model's limit. Finished windows are not cached.
  ModelOptions options(size_t fallback) const;
};

// Returns at most `max_windows` windows. Each begins with the model's BOS, if the tokenizer adds one. A remainder
// shorter than a window is left out, with a log line, unless it is the whole text.
std::vector<std::vector<TokenId>> cut_into_windows(const Model& model, std::string_view text, size_t max_windows);

size_t token_count(const std::vector<std::vector<TokenId>>& windows);

// The natural logarithm of the sum of e^logit.
double log_sum_exp(std::span<const float> logits);

}  // namespace samovar::cli
