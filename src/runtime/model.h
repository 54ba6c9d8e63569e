// Takes a model from its files to a running engine. The constructor reads only the headers and the tokenizer: it builds
// the plan, decides placement and memory, and throws for options that cannot work. Only start() reads weights.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "formats/checkpoint.h"
#include "plan/profile.h"
#include "runtime/model_options.h"
#include "runtime/vision/vision.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar {

struct CpuOptions;

// The checkpoint and the plan of a draft model, for speculative decoding.
struct DraftFiles {
  // Throws unless the draft model has the same vocabulary as `tokenizer`, the target model's.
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
  const Checkpoint* draft_checkpoint() const { return draft_ ? &draft_->checkpoint : prediction_file(); }
  const Checkpoint* prediction_file() const { return prediction_file_.get(); }  // null unless the block lies apart
  std::vector<const Checkpoint*> checkpoints() const;  // the model's own, and those of its drafts and its tower
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const Plan& plan() const { return plan_; }
  std::optional<Pooling> pooling() const { return pooling_; }  // empty for a model that generates text
  // Null if the model takes no pictures. why_no_vision() then has the cause and the remedy, as sentences.
  const VisionModel* vision() const { return vision_.model(); }
  const std::string& why_no_vision() const { return vision_.absence(); }
  const Checkpoint* projector_file() const { return vision_.file(); }  // null unless the tower lies apart
  const ModelOptions& options() const { return options_; }
  const MemoryPlan& memory() const { return memory_; }
  const Offload& offload() const { return memory_.offload; }
  std::optional<cluster::Split> split() const;  // among MPI ranks, or by tensor among GPUs; empty without ranks
  size_t context() const { return memory_.limits.context; }
  bool context_is_at_limit() const { return context() == plan_.position_limit; }

  // Whether a file of the model, its draft model or its vision tower has been written to or truncated. An engine that
  // still reads weights from such a file fails at its next step, before any result of that step is used.
  bool is_overwritten() const;

  // A request with the model's end-of-generation tokens as stop tokens, and the sampling that its checkpoint
  // recommends.
  Request make_request(std::vector<TokenId> prompt) const;

  // A predicate that tells whether a token's text contains one of `texts`, for the DRY sampler's sequence breakers. The
  // model must outlive the result.
  std::function<bool(TokenId)> token_contains_any(std::vector<std::string> texts) const;

  // Throws if the engine would refuse the request.
  void check(const Request& request) const;

  // Loads the weights. Throws if the memory plan does not fit. The model must outlive the engine.
  Engine start(const KvWatcher& watcher = {}, Profile* profile = nullptr) const;

 private:
  void log_tower() const;
  void log_choices() const;
  void require_unchanged() const;
  std::unique_ptr<MediaEncoder> make_encoder() const;
  std::unique_ptr<Backend> start_backend(const CpuOptions& cpu) const;

  Checkpoint checkpoint_;
  size_t wanted_threads_;  // as the user asked; options_ has the count capped at what can run at once
  ThreadPlacement threads_;
  ModelOptions options_;
  std::unique_ptr<Checkpoint> prediction_file_;
  Vision vision_;
  Plan plan_;
  std::optional<Pooling> pooling_;
  Tokenizer tokenizer_;
  std::unique_ptr<DraftFiles> draft_;
  MemoryPlan memory_;
};

std::string name_of_model_at(const std::filesystem::path& path);  // the last component of the path

// Compares model names, ignoring a ".gguf" suffix on either.
bool is_name_of_model(std::string_view given, std::string_view name);

// The name of the instruction set whose kernels the CPU back end uses.
std::string_view instruction_set();

// The parts of opening a model that need only its headers, and so can run before the weights are downloaded. `program`
// is the memory that the process holds apart from the model, in bytes.
Plan plan_for(const Checkpoint& checkpoint, const ModelOptions& options, const Checkpoint* prediction_file = nullptr,
              const VisionModel* vision = nullptr);
MemoryPlan memory_for(const Plan& plan, const ModelOptions& options, uint64_t program = resident_memory(),
                      const DraftFiles* draft = nullptr, const VisionModel* vision = nullptr);

// What a model may have beside its own checkpoint.
struct Companions {
  const Checkpoint* prediction_file = nullptr;
  const DraftFiles* draft = nullptr;
  Vision* vision = nullptr;
};
// Like memory_for(), but it gives up what is only on by default where the memory is short. See fit_plan.cpp.
MemoryPlan fit_plan(Plan& plan, const Checkpoint& checkpoint, const ModelOptions& options,
                    uint64_t program = resident_memory(), const Companions& companions = {});

}  // namespace samovar
