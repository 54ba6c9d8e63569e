#include "cli/commands/text_windows.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"

namespace samovar::cli {
namespace {

constexpr size_t kShortestWindow = 4;

}  // namespace

void WindowFlags::declare(Command& command) {
  text.declare(command, "The text");
  command.option("--chunks", "N", "Read at most this many contexts of the text (default -1: all)",
                 [this](const std::string& value) {
                   const int64_t count = read_integer(value, -1);
                   max_windows = count > 0 ? count : SIZE_MAX;
                 });
  model.declare(command);
}

ModelOptions WindowFlags::options(size_t fallback) const {
  ModelOptions options = model.options;
  options.memory.longest_default_context = fallback;
  options.memory.max_contexts = 1;
  options.memory.outputs = kLogitsPerStep;
  return options;
}

std::vector<std::vector<TokenId>> cut_into_windows(const Model& model, std::string_view text, size_t max_windows) {
  const Tokenizer& tokenizer = model.tokenizer();
  const std::vector<TokenId> tokens = tokenizer.encode(text, {.add_special = false, .parse_special = false});
  std::vector<TokenId> opening = tokenizer.encode("");
  opening.resize(!opening.empty() && opening.front() == tokenizer.bos() ? 1 : 0);
  const size_t step = std::min(model.context() - opening.size(), tokens.size());
  if (step < kShortestWindow) {
    fail("The text and the context must each hold at least {} tokens. {}.", kShortestWindow,
         tokens.size() < kShortestWindow ? "Use a longer text" : "Raise -c");
  }

  std::vector<std::vector<TokenId>> windows(std::min(tokens.size() / step, max_windows), opening);
  for (size_t i = 0; i < windows.size(); ++i) {
    windows[i].insert(windows[i].end(), tokens.begin() + i * step, tokens.begin() + (i + 1) * step);
    model.check({.prompt = windows[i]});
  }
  log_info("Reading {} of the text's {} tokens, as {} × {}.", windows.size() * step, tokens.size(), windows.size(),
           step);
  return windows;
}

size_t token_count(const std::vector<std::vector<TokenId>>& windows) { return windows.size() * windows.front().size(); }

double log_sum_exp(std::span<const float> logits) {
  const float top = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - top);
  return top + std::log(total);
}

}  // namespace samovar::cli
