// Generates with multi-token prediction, so that Python tests can compare the block's logits with an oracle's. It reads
// a job as JSON from standard input. For each of the job's ways through the engine, it writes every draft pass: the
// sequence, the draft so far, and the logits, with null for those that were not computed or not kept.
//
// It fails unless the way was really taken, and the model's own logits are bit for bit those of a model without a
// block.
#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "runtime/model.h"
#include "runtime/storage.h"

namespace samovar::test {
namespace {

using Json = nlohmann::json;
using Tokens = std::vector<TokenId>;

constexpr size_t kDraftTokens = 3;

ModelOptions options_of(const Json& job, size_t context) {
  const CacheType cache = cache_type_named(job.value("cache", "f32"));
  ModelOptions options{
      .cache = {cache, cache}, .memory = {.context = context, .outputs = 64}, .thread_count = 2, .parallel = 3};
  options.device = {job.value("device", "none"), job.value("gpu_layers", SIZE_MAX), job.value("cpu_moe", 0U)};
  if (job.value("backend", "cpu") == "reference") {
    options.backend = BackendKind::reference;
    options.cache = {};
  }
  if (job.contains("quant")) options.quantize = BlockType::q8_0;
  options.speculation = {
      .max_draft_tokens = kDraftTokens, .min_probability = job.value("min_probability", 0.0), .predicts_always = true};
  return options;
}

class Trial {
 public:
  Trial(const Json& job, const std::string& way)
      : job_(job),
        way_(way),
        prompt_(job.at("tokens").get<Tokens>()),
        reply_tokens_(job.at("generate").get<size_t>()),
        model_(job.at("model").get<std::string>(), predicting_options()) {}

  Json run() && {
    if (way_ == "restored from disk") {
      restore_from_disk();
    } else {
      Engine engine = model_.start();
      if (way_ == "cached prefix") engine.run(earlier_request());
      if (way_ == "batch") submit_neighbours(engine);
      // The pool holds one context. When this older request outgrows its page, it preempts the request under test.
      if (way_ == "preempted") engine.submit({.prompt = Tokens(kPageTokens - 6, prompt_.back()), .max_tokens = 12});
      generate(engine, steered_request());
    }
    if (!logits_.empty()) compare_with_plain_model();
    return {{"passes", passes_}, {"most_at_once", most_at_once_}};
  }

 private:
  ModelOptions predicting_options() {
    ModelOptions options = options_of(job_, prompt_.size() + reply_tokens_);
    options.prediction = Prediction::required;
    if (job_.contains("block")) options.draft_model = job_.at("block").get<std::string>();
    if (way_ == "preempted") {
      const MemoryPlan memory = Model(job_.at("model").get<std::string>(), options).memory();
      options.memory.spare_cache = memory.shape.cost.state * memory.page;  // so that two requests can start
    }
    options.speculation.on_predicted_logits = [this](const DraftRequest& request, std::span<const float> logits) {
      passes_.push_back({{"tokens", Tokens(request.tokens.begin(), request.tokens.end())},
                         {"draft", request.draft},
                         {"logits", std::vector(logits.begin(), logits.end())}});
      if (request.draft.empty()) ++drafting_;
      if (request.tokens.size() < prompt_.size() || request.tokens.front() != prompt_.front()) return;
      expected_.assign(request.tokens.begin(), request.tokens.end());
      expected_.insert(expected_.end(), request.draft.begin(), request.draft.end());
      expected_.push_back(id_at<TokenId>(std::ranges::max_element(logits) - logits.begin()));
    };
    return options;
  }

  size_t shared_length() const { return prompt_.size() - 5; }

  Request earlier_request() const {
    Tokens tokens = prompt_;
    std::reverse(tokens.begin() + static_cast<ptrdiff_t>(shared_length()), tokens.end());
    return {.prompt = tokens, .max_tokens = 0, .boundaries = {shared_length()}};
  }

  void submit_neighbours(Engine& engine) const {
    for (const ptrdiff_t length : {1, 9})
      engine.submit({.prompt = {prompt_.rbegin(), prompt_.rbegin() + length}, .max_tokens = 8});
  }

  // A random block is almost never right. So a mask makes the reply follow its drafts, but for each fifth and seventh
  // token. Without a mask, a GPU sends only the top logits, and every position is drafted from.
  Request steered_request() {
    Request request{.prompt = prompt_, .max_tokens = reply_tokens_, .sampling = {.temperature = 0}};
    if (way_ == "unsteered") return request;
    request.allowed_tokens = [this, next = prompt_.size()]() mutable {
      const size_t vocabulary = model_.plan().vocabulary_size();
      const size_t drafted = next < expected_.size() ? index_of(expected_[next]) : next;
      mask_ = TokenMask(vocabulary);
      mask_.add(id_at<TokenId>((drafted + (next % 5 == 0 || next % 7 == 0 ? 1 : 0)) % vocabulary));
      ++next;
      return &mask_;
    };
    request.on_logits = [this](size_t /*slot*/, std::span<const float> row) {
      logits_.insert(logits_.end(), row.begin(), row.end());
    };
    return request;
  }

  void restore_from_disk() {
    const std::filesystem::path folder = job_.at("cache_folder").get<std::string>();
    for (const bool restores : {false, true}) {
      Storage storage({.cache = {.folder = folder}});
      const ModelStorage stored = storage.admit(model_, "model");
      Engine engine = model_.start();
      Request request = restores ? steered_request() : earlier_request();
      request.disk_lease = stored.lease_for();
      if (restores) return generate(engine, std::move(request));
      engine.run(std::move(request));
    }
  }

  void generate(Engine& engine, Request request) {
    const RequestId id = engine.submit(std::move(request));
    while (!engine.is_idle()) {
      for (const Outcome& outcome : engine.step()) {
        if (outcome.ending == Ending::failed) throw Error(outcome.error);
        if (outcome.request == id) outcome_ = outcome;
      }
      most_at_once_ = std::max(most_at_once_, std::exchange(drafting_, 0));
    }
    const bool is_partly_accepted = outcome_.accepted_tokens > 0 && outcome_.accepted_tokens < outcome_.drafted_tokens;
    if (way_ != "unsteered" && !is_partly_accepted) fail("The drafts were not partly right.");
    const size_t reused = prompt_.size() - outcome_.computed_prompt_tokens;
    if ((way_ == "cached prefix" && reused != shared_length()) ||
        (way_ == "restored from disk" && outcome_.restored_prompt_tokens != shared_length()) ||
        (way_ == "preempted" && engine.scheduler().preemption_count() == 0))
      fail("The way '{}' was not taken.", way_);
  }

  void compare_with_plain_model() const {
    const Model plain(job_.at("model").get<std::string>(), options_of(job_, model_.context()));
    std::vector<float> logits;
    const auto keep = [&](size_t /*slot*/, std::span<const float> row) {
      logits.insert(logits.end(), row.begin(), row.end());
    };
    plain.start().run(
        {.prompt = outcome_.text.tokens, .max_tokens = 0, .on_logits = keep, .logits_from = prompt_.size() - 1});
    if (!std::ranges::equal(std::as_bytes(std::span(logits)), std::as_bytes(std::span(logits_))))
      fail("In the way '{}', the block has changed the model's logits.", way_);
  }

  const Json& job_;
  std::string way_;
  Tokens prompt_;
  size_t reply_tokens_;
  Model model_;

  Json passes_ = Json::array();
  size_t drafting_ = 0;  // requests that have begun a draft in this step
  size_t most_at_once_ = 0;
  Tokens expected_;  // the steered request's tokens and its latest draft
  TokenMask mask_;
  std::vector<float> logits_;
  Outcome outcome_;
};

}  // namespace
}  // namespace samovar::test

int main() {
  try {
    const auto job = nlohmann::json::parse(std::cin);
    nlohmann::json results;
    for (const std::string way : job.at("ways")) results[way] = samovar::test::Trial(job, way).run();
    std::cout << results;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
