// What the commands that read a long text share: the text is cut into windows of one context each.
#pragma once

#include <span>
#include <vector>

#include "cli/flags/model_flags.h"
#include "cli/flags/prompt_flags.h"

namespace samovar::cli {

constexpr size_t kLogitsPerStep = 64;

struct WindowFlags {
  PromptFlags text;
  size_t most_windows = SIZE_MAX;
  ModelFlags model;

  void declare(Command& command);

  // For windows of -c tokens, or else of `usual` or the model's limit, of which none is kept once it has been read.
  ModelOptions options(size_t usual) const;
};

// Each window begins as a text does, with the model's BOS if it has one. A rest that fills no window is left out, with
// a log line, unless it is all that there is.
std::vector<std::vector<TokenId>> cut_into_windows(const Model& model, std::string_view text, size_t most);

size_t token_count(const std::vector<std::vector<TokenId>>& windows);

// The natural logarithm of the sum of e^logit.
double log_total(std::span<const float> logits);

}  // namespace samovar::cli
