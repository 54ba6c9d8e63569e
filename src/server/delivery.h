// Takes one order from the queue to the client's last byte, on the client's thread.
#pragma once

#include <functional>
#include <string>

#include "api/dialects.h"
#include "api/embeddings.h"
#include "runtime/pool/model_pool.h"
#include "server/http/exchange.h"
#include "service/memory_budget.h"

namespace samovar::server {

constexpr std::string_view kJsonType = "application/json; charset=utf-8";

// What the audit log says of a request, besides who sent it.
struct Receipt {
  std::string model;
  std::string action;  // on a slot
  std::optional<Usage> usage;
  std::optional<int> stream_error;  // the status that it would have had, had its stream not begun
};

// In headers, or in comments if the stream has begun.
void announce(const Notices& notices, Exchange& exchange);

// An error's reason, cut to a length that suits the log.
std::string reason_to_log(const HttpError& error);

// Sends a stream's heartbeats while its request waits for the model, or for memory.
class ModelWait {
 public:
  ModelWait(Exchange& exchange, std::unique_ptr<ReplyWriter> writer, std::chrono::milliseconds longest_silence)
      : exchange_(exchange), writer_(std::move(writer)), longest_silence_(longest_silence) {}

  void wait(const WakeEvent& wakeup);
  ReplyWriter& writer() { return *writer_; }

  // Whether the client must hear of this error in a stream. If so, fail() tells it, and ends the stream.
  bool streams(const HttpError& error) const;
  void fail(const HttpError& error);

 private:
  void begin_stream();

  Exchange& exchange_;
  std::unique_ptr<ReplyWriter> writer_;
  std::chrono::milliseconds longest_silence_;
};

struct Delivery {
  Exchange& exchange;
  Service& service;  // its engine is there only under a lease
  ModelPool& pool;
  std::shared_ptr<MemoryBudget> budget;
  std::chrono::milliseconds longest_silence;  // of a stream
  std::string label;                          // of the request, for the log
  Receipt& receipt;
  std::function<void(const GenerationRequest&, const Reply&)>
      on_reply;  // that has ended well, before its last byte is sent

  // Throws for what goes wrong before the response has begun. However it ends, the engine's work ends too.
  // Nothing is sent under the lease, so a slow reader keeps no model loaded.
  void deliver(const ParsedRequest& parsed, Stream& stream);
  void deliver(ModelLease lease, const ParsedEmbeddingRequest& parsed);

  // For an order of which the client hears nothing. The caller has a lease.
  Usage evaluate(const GenerationRequest& request);

 private:
  void pre_encode_next_turn(const GenerationRequest& request, Reply& reply);
  void end_stream_with(const HttpError& error, const Reply& reply, ReplyWriter& writer);
  void follow(const GenerationRequest& request, Stream& stream, ReplyWriter& writer);
  void log(const Reply& reply, std::string_view ending) const;
};

}  // namespace samovar::server
