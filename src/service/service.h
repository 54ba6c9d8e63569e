// The one way from a conversation to a stream of events. The server, the terminal and the C library all use it:
//
//   Service service(path, options, setup);   // reads headers, and refuses what cannot work
//   service.start();                         // loads the weights
//   GenerationRequest request = service.served().new_request();
//   request.input = chat;
//   Stream stream = service.submit(request, service.prepare(request));
//   stream.read([](const Delta& delta) { ... });
//
// Any number of threads may use a running service at once. docs/life-of-a-request.md follows a request through it.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/pool/loaded_model.h"
#include "service/conversation_memory.h"
#include "service/stream.h"

namespace samovar {

// What an adapter (the server, the terminal or the C library) chooses besides the model's options. The two functions
// are called once, when the model's headers have been read.
struct ServiceSetup {
  std::string name;  // for replies, logs and the disk cache
  std::function<ChatTemplate(const Model&)> template_of;
  std::function<ModelDefaults(const Model&)> defaults_of;
  Pacing pacing = Pacing::free;
};

struct Embeddings {
  std::vector<std::vector<float>> vectors;  // for each input: one row, or without pooling [token][dimension]
  size_t tokens = 0;
  size_t cached_tokens = 0;
};

class Service final : public LoadedModel {
 public:
  Service(const std::filesystem::path& path, ModelOptions options, const ServiceSetup& setup);

  // Every model in a ModelPool is a Service, so the cast is safe.
  static Service& of(const ModelLease& lease) { return static_cast<Service&>(*lease); }

  void attach(Storage& storage) override;
  void start(size_t queue_capacity) override;
  void start() { start(SIZE_MAX); }
  void stop() override { engine_.reset(); }
  bool has_broken_down() const override { return engine_->status().load.has_broken_down; }

  const ServedModel& served() const { return served_; }
  const ModelStorage& storage() const { return storage_; }

  // The methods below need a running engine. If the service is in a pool, the caller must therefore hold a lease.
  EngineThread& engine() { return *engine_; }

  // Decides everything else that the request's prompt depends on: the default format, what is kept from earlier turns,
  // and which old messages are dropped. It changes the request, and is to be done once. prepare() includes it, so call
  // it only to show or count a prompt that will not run.
  Adjustments settle(GenerationRequest& request) { return settle(request, false); }

  // Renders the prompt, tokenizes it and compiles the grammar. This is slow, and runs on the caller's thread. Throws
  // for a request that cannot be served. Nothing is queued yet.
  PreparedJob prepare(GenerationRequest& request);

  // Queues the job. The request must outlive the stream. The job holds the lease, if there is one, only until its last
  // choice ends or it is cancelled. Throws a `busy` RequestError if the queue is full.
  Stream submit(const GenerationRequest& request, PreparedJob prepared, ModelLease lease = {});

  // Pre-encoding: has the engine prefill the known start of the conversation's next prompt while it is otherwise idle.
  // Returns the length of that prefix in tokens, or 0 if the request is not a chat or has turned pre-encoding off.
  size_t pre_encode(const GenerationRequest& request, const Reply& reply);

  // Returns when all inputs have their embeddings, and calls `wait` to wait for the engine. If this throws, `result`
  // has the token counts of the inputs that had finished.
  void embed(const EmbeddingRequest& request, Embeddings& result, const EventWait& wait = wait_for_event);

 private:
  Adjustments settle(GenerationRequest& request, bool will_run);

  const ServedModel served_;
  const Pacing pacing_;
  ConversationMemory conversations_{served_};
  ModelStorage storage_;
  std::unique_ptr<EngineThread> engine_;  // null until start() and after stop()
};

}  // namespace samovar
