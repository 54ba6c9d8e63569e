// Measures what a step costs with multi-token prediction, drafting included, relative to a step without it.
//
//   bench/random_prediction_model.py gemma4-e2b q4_k_m model.gguf
//   build/bench_prediction model.gguf [BLOCK]
//
// BLOCK is as for -md. Steps of the two kinds alternate, and the median of each is taken. A random block is never
// right, so a mask makes the model accept all of a draft or none. Accepted tokens cost more: each is sampled from, and
// a recurrent state replays them. The last row has the default, adaptive drafting, and gives the mean.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>

#include "base/log.h"
#include "runtime/model.h"

namespace samovar {
namespace {

constexpr size_t kPromptTokens = 512;
constexpr size_t kSteps = 32;
constexpr size_t kAdaptiveSteps = 256;
constexpr size_t kMaxDraftTokens = 4;
constexpr size_t kContext = 2048;

enum class Acceptance { none, all };

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// An engine with one request that decodes.
class Decoder {
 public:
  Decoder(const std::filesystem::path& path, ModelOptions options)
      : model_(path, watching(std::move(options))), engine_(model_.start()) {
    std::mt19937 random;
    std::vector<TokenId> prompt(kPromptTokens);
    for (TokenId& token : prompt) token = id_at<TokenId>(random() % model_.plan().vocabulary_size());
    engine_.submit(
        {.prompt = prompt, .sampling = {.temperature = 0}, .allowed_tokens = [this] { return next_mask(); }});
    while (sampled_ == 0) step();
  }

  bool predicts() const { return model_.plan().draft_pass.has_value(); }
  const StepCounts& counts() const { return engine_.step_counts(); }

  double drafting_time() const { return drafting_time_; }  // of the last step, until its last draft pass had ended

  // Returns its time in millitimes.
  double step(Acceptance acceptance = Acceptance::none) {
    acceptance_ = acceptance;
    draft_.clear();
    sampled_ = 0;
    drafting_time_ = 0;
    start_ = Clock::now();
    for (const Outcome& outcome : engine_.step()) fail("The request has ended. {}", outcome.error);
    return milliseconds_since(start_);
  }

 private:
  // To follow a draft, its last token must be found here, which adds a little to the step.
  ModelOptions watching(ModelOptions options) {
    options.speculation.on_predicted_logits = [this](const DraftRequest& request, std::span<const float> logits) {
      drafting_time_ = milliseconds_since(start_);
      draft_ = request.draft;
      if (acceptance_ == Acceptance::all && draft_.size() + 1 == request.max_tokens)
        draft_.push_back(id_at<TokenId>(std::ranges::max_element(logits) - logits.begin()));
    };
    return options;
  }

  const TokenMask* next_mask() {
    const size_t index = sampled_++;
    if (acceptance_ == Acceptance::none || index >= draft_.size()) return nullptr;
    mask_ = TokenMask(model_.plan().vocabulary_size());
    mask_.add(draft_[index]);
    return &mask_;
  }

  Model model_;
  Engine engine_;
  Acceptance acceptance_ = Acceptance::none;
  std::vector<TokenId> draft_;
  size_t sampled_ = 0;  // in this step
  TokenMask mask_;
  Clock::time_point start_;
  double drafting_time_ = 0;
};

double median(const std::vector<double>& times) {
  std::vector<double> sorted = times;
  std::ranges::sort(sorted);
  return sorted[sorted.size() / 2];
}

double mean(const std::vector<double>& times) {
  return std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
}

void compare(std::string_view label, Decoder& plain, Decoder& predicting, Acceptance acceptance, size_t steps,
             double (*average)(const std::vector<double>&)) {
  const auto accepted = [&] {
    const std::vector<size_t>& counts = predicting.counts().accepted_tokens;
    return std::reduce(counts.begin(), counts.end());
  };
  const size_t drafted_before = predicting.counts().drafted_tokens;
  const size_t accepted_before = accepted();
  std::vector<double> without;
  std::vector<double> with;
  std::vector<double> drafting;
  for (size_t i = 0; i < steps; ++i) {
    without.push_back(plain.step());
    with.push_back(predicting.step(acceptance));
    drafting.push_back(predicting.drafting_time());
  }
  const auto per_step = [&](size_t count) { return static_cast<double>(count) / static_cast<double>(steps); };
  fmt::print("{:10} {:8.2f} {:9.2f} {:9.1f} {:8.1f} {:12.1f} {:6.2f}\n", label,
             per_step(predicting.counts().drafted_tokens - drafted_before), per_step(accepted() - accepted_before),
             average(without), average(with), average(drafting), average(with) / average(without));
}

void measure(const std::filesystem::path& path, const std::optional<std::filesystem::path>& block) {
  ModelOptions options{.memory = {.context = kContext, .max_contexts = 1}, .speculation = {}};
  Decoder plain(path, options);
  set_log_level(LogLevel::error);
  options.prediction = Prediction::required;
  options.draft_model = block;
  if (block && is_directory(*block)) options.quantize = BlockType::q8_0;
  fmt::print("{:10} {:>8} {:>9} {:>9} {:>8} {:>12} {:>6}\n", "length", "drafted", "accepted", "plain ms", "MTP ms",
             "drafting ms", "cost");
  for (size_t count = 1; count <= kMaxDraftTokens; ++count) {
    options.speculation = {.max_draft_tokens = count, .predicts_always = true};
    Decoder predicting(path, options);
    if (!predicting.predicts()) fail("{} has no prediction block. Name one after it.", path.string());
    for (const Acceptance acceptance : {Acceptance::none, Acceptance::all})
      compare("fixed", plain, predicting, acceptance, kSteps, median);
  }
  options.speculation = {};
  Decoder adaptive(path, options);
  compare("adaptive", plain, adaptive, Acceptance::none, kAdaptiveSteps, mean);
}

}  // namespace
}  // namespace samovar

int main(int count, char** words) {
  try {
    if (count != 2 && count != 3) samovar::fail("Usage: bench_prediction MODEL [BLOCK]");
    samovar::measure(words[1], count == 3 ? std::optional(words[2]) : std::nullopt);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
