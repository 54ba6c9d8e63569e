// A model with the user's choices, from its files to a running engine. Opening one reads headers and the tokenizer,
// and refuses whatever cannot work. Only start() reads weights.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "formats/checkpoint.h"
#include "plan/profile.h"
#include "runtime/model_options.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {

struct CpuOptions;

struct DraftFiles {
  // Throws unless its tokens mean what they mean to `tokenizer`.
  DraftFiles(const ModelOptions& options, const Tokenizer& tokenizer);

  Checkpoint checkpoint;
  Plan plan;
};

class Model {
 public:
  Model(const std::filesystem::path& path, ModelOptions options);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  const Checkpoint& checkpoint() const { return checkpoint_; }
  const Checkpoint* draft_checkpoint() const { return draft_ ? &draft_->checkpoint : nullptr; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const Plan& plan() const { return plan_; }
  std::optional<Pooling> pooling() const { return pooling_; }  // nothing if it generates
  const ModelOptions& options() const { return options_; }
  const MemoryPlan& memory() const { return memory_; }
  const Offload& offload() const { return memory_.offload; }
  size_t context() const { return memory_.limits.context; }
  bool context_is_at_limit() const { return context() == plan_.position_limit; }

  // Whether one of its files, or of its draft model's, has been written to or cut. An engine that still reads weights
  // from them breaks down at its next step, before anything of that step is used.
  bool is_overwritten() const;

  // A request that ends where the model ends its text, with the sampling that its makers recommend.
  Request make_request(std::vector<TokenId> prompt) const;

  // Whether a token holds one of these texts: for DRY. The model must outlive the result.
  std::function<bool(TokenId)> token_holds(std::vector<std::string> texts) const;

  // Throws if the engine would refuse the request.
  void check(const Request& request) const;

  // Loads the weights. Throws if the memory plan does not fit. The model must outlive the engine.
  Engine start(const KvWatcher& watcher = {}, Profile* profile = nullptr) const;

 private:
  void report_choices() const;
  void require_unchanged() const;
  std::unique_ptr<Backend> start_backend(const CpuOptions& cpu) const;

  Checkpoint checkpoint_;
  size_t wanted_threads_;  // options_ has no more than can run at once
  ModelOptions options_;
  Plan plan_;
  std::optional<Pooling> pooling_;
  Tokenizer tokenizer_;
  std::unique_ptr<DraftFiles> draft_;
  MemoryPlan memory_;
};

std::string name_of_model_at(const std::filesystem::path& path);  // without the folders above it

// People may leave out or add the ending of a model's file.
bool is_name_of_model(std::string_view given, std::string_view name);

// That the CPU back end uses.
std::string_view instruction_set();

// The steps of opening a model that need only headers, and so can come before a download.
Plan plan_for(const Checkpoint& checkpoint, const ModelOptions& options);
MemoryPlan memory_for(const Plan& plan, const ModelOptions& options, uint64_t program = resident_memory(),
                      const DraftFiles* draft = nullptr);

}  // namespace samovar
