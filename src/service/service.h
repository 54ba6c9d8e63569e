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

// What an adapter chooses besides the model's options. The functions get the model once it is open.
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

  // A server's pool holds nothing but services.
  static Service& of(const ModelLease& lease) { return static_cast<Service&>(*lease); }

  void attach(Storage& storage) override;
  void start(size_t queue_capacity) override;
  void start() { start(SIZE_MAX); }
  void stop() override { engine_.reset(); }
  bool has_broken_down() const override { return engine_->status().load.has_broken_down; }

  const ServedModel& served() const { return served_; }
  const ModelStorage& storage() const { return storage_; }

  // All that follows needs a running engine. With a pool, the caller must therefore hold a lease.
  EngineThread& engine() { return *engine_; }

  // Settles all that the request's prompt depends on: the default format, what it keeps from earlier turns, and which
  // old messages it drops. prepare() does this too; call it alone to show or count a prompt.
  Adjustments settle(GenerationRequest& request) { return settle(request, false); }

  // Does the slow work before a request can run, on the caller's thread: it renders, tokenizes and compiles grammars.
  // Throws for a request that cannot be served. The engine has not heard of the request yet.
  PreparedJob prepare(GenerationRequest& request);

  // Queues the job. The request must outlive the stream. The job holds the lease, if there is one, only for as long as
  // the engine works on it. Throws if the queue is full.
  Stream submit(const GenerationRequest& request, PreparedJob prepared, ModelLease lease = {});

  // Has the engine prefill the start of the conversation's next turn while it has nothing else to do. Returns how many
  // tokens that is: 0 if the request is no chat or does not want this.
  size_t pre_encode(const GenerationRequest& request, const Reply& reply);

  // Returns when all inputs are done, and calls `wait` whenever there is no news. If it throws, `result` has the counts
  // of the inputs that were done.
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
