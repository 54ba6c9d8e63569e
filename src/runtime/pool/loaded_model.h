// A model as the pool sees it: opened, then started, and stopped when it sleeps or is unloaded. service/service.h is
// the implementation, which adds all that requests need.
#pragma once

#include <filesystem>
#include <memory>

#include "runtime/storage.h"

namespace samovar {

// Holding a shared_from_this() keeps the tokenizer and the chat template alive, but not the engine.
class LoadedModel : public std::enable_shared_from_this<LoadedModel> {
 public:
  // Reads no weights. Throws if the model cannot run, or does not fit its memory budget.
  LoadedModel(const std::filesystem::path& path, ModelOptions options) : model_(path, std::move(options)) {
    require_fit(model_.memory());
  }
  virtual ~LoadedModel() = default;

  const Model& model() const { return model_; }

  // Connects the model to the disk cache and the audit log, before start(). Throws for weights that are not allowed.
  virtual void attach(Storage& storage) = 0;

  // Loads the weights and starts the engine, which accepts up to `queue_capacity` requests, running or waiting.
  virtual void start(size_t queue_capacity) = 0;

  // Frees the engine, with its weights and its KV cache. It may wait for the disk cache.
  virtual void stop() = 0;

  // Between start() and stop(): whether the engine has failed for good.
  virtual bool has_broken_down() const = 0;

 private:
  const Model model_;
};

// Keeps a model loaded and its engine running. A lease blocks unloading, so never wait for a client while holding one.
// It must not outlive the pool. It may be released on any thread, but not under an engine's lock: releasing takes the
// pool's lock, and the lock order is pool first, then engine.
using ModelLease = std::shared_ptr<LoadedModel>;

}  // namespace samovar
