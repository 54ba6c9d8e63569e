// samovar eval perplexity. As in llama.cpp, only the second half of each window counts, so every token has a context.
#include <cmath>

#include "base/progress.h"
#include "cli/commands/commands.h"
#include "cli/commands/text_windows.h"
#include "cli/output.h"
#include "text/json.h"

namespace samovar::cli {
namespace {

constexpr size_t kPerplexityWindow = 512;

struct PerplexityFlags {
  WindowFlags windows;
  bool json = false;
};

// Returns the negative log-likelihood of each counted token.
std::vector<double> measure_losses(const Model& model, const std::vector<std::vector<TokenId>>& windows) {
  Engine engine = model.start();
  Progress progress("Reading", token_count(windows), Progress::Unit::count);
  std::vector<double> losses;
  size_t done = 0;
  for (const std::vector<TokenId>& window : windows) {
    const auto score = [&](size_t slot, std::span<const float> logits) {
      losses.push_back(log_sum_exp(logits) - logits[index_of(window[slot + 1])]);
    };
    engine.run({.prompt = {window.begin(), window.end() - 1},
                .max_tokens = 0,
                .on_logits = score,
                .logits_from = window.size() / 2,
                .on_prompt_progress = [&](PromptProgress read) { progress.update(done + read.evaluated); }});
    done += window.size();
    progress.update(done);
  }
  return losses;
}

void perplexity(const PerplexityFlags& flags) {
  const std::string text = flags.windows.text.required_text();
  const Model model = flags.windows.model.open(flags.windows.options(kPerplexityWindow));
  const auto windows = cut_into_windows(model, text, flags.windows.max_windows);
  const std::vector<double> losses = measure_losses(model, windows);

  const auto count = static_cast<double>(losses.size());
  double mean = 0;
  double variance = 0;
  for (const double loss : losses) mean += loss / count;
  for (const double loss : losses) variance += (loss - mean) * (loss - mean) / std::max(count - 1, 1.0);
  const double value = std::exp(mean);
  const double error = value * std::sqrt(variance / count);
  if (!flags.json)
    return print(fmt::format("Perplexity {:.4f} ± {:.4f} over {} tokens\n", value, error, losses.size()));
  print_json({{"perplexity", value},
              {"standard_error", error},
              {"tokens", losses.size()},
              {"context", windows.front().size()}});
}

}  // namespace

void add_eval_perplexity(Command& parent) {
  Command command = parent.subcommand("perplexity", "How well the model predicts a text (default context: 512)");
  PerplexityFlags& flags = command.runs(perplexity);
  command.flag("--json", "Print JSON", flags.json);
  flags.windows.declare(command);
}

}  // namespace samovar::cli
