// Sends the response of a generation or embedding request to its HTTP client, on that connection's thread: events,
// heartbeats and errors. It also writes the request's log line and fills in its audit record.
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

// What the audit log records about a request, besides who sent it. The route fills it in as it goes.
struct AuditRecord {
  std::string model;
  std::string action;  // save, restore or erase, for a request to /slots/ID
  std::optional<Usage> usage;
  std::optional<int> stream_error;  // the status of an error that came after the stream's 200 was sent
};

// Sends the notices as response headers, or as SSE comments if the stream has begun. Also logs new ones.
void send_notices(const Notices& notices, Exchange& exchange);

// An error's reason, cut to a length that suits the log.
std::string reason_to_log(const HttpError& error);

// The stream of a request that is still waiting for its model or for memory. It begins only when the first heartbeat is
// due, so that after a short wait an error can still be sent as an HTTP status.
class EarlyStream {
 public:
  EarlyStream(Exchange& exchange, std::unique_ptr<ReplyWriter> writer, std::chrono::milliseconds heartbeat_interval)
      : exchange_(exchange), writer_(std::move(writer)), heartbeat_interval_(heartbeat_interval) {}

  // Waits for the event, and sends heartbeats meanwhile if the client streams.
  void wait(const WakeEvent& wakeup);
  ReplyWriter& writer() { return *writer_; }

  // Whether the error must be sent as an event of the stream. If so, fail() sends it and ends the stream.
  bool must_stream(const HttpError& error) const;
  void fail(const HttpError& error);

 private:
  void begin_stream();

  Exchange& exchange_;
  std::unique_ptr<ReplyWriter> writer_;
  std::chrono::milliseconds heartbeat_interval_;
};

struct Responder {
  Exchange& exchange;
  Service& service;  // its engine may be used only while a lease is held
  ModelPool& pool;
  std::shared_ptr<MemoryBudget> budget;
  std::chrono::milliseconds heartbeat_interval;  // unless the request sets its own
  std::string label;                             // of the request, for the log
  AuditRecord& audit_record;
  // Called for a reply that has ended without an error, before its last byte is sent.
  std::function<void(const GenerationRequest&, const Reply&)> on_reply;

  // Both throw if an error occurs before the response has begun. However they end, the engine's work on the request
  // ends too. This thread holds no lease while it sends, so a slow reader keeps no model loaded.
  void send_reply(const ParsedRequest& parsed, Stream& stream);
  void send_embeddings(ModelLease lease, const ParsedEmbeddingRequest& parsed);

  // Runs a request only to fill the cache, and sends nothing to the client. The caller must hold a lease.
  Usage prefill(const GenerationRequest& request);

 private:
  void pre_encode_next_turn(const GenerationRequest& request, Reply& reply);
  void end_stream_with(const HttpError& error, const Reply& reply, ReplyWriter& writer);
  void send_deltas(const GenerationRequest& request, Stream& stream, ReplyWriter& writer);
  void log_outcome(const Reply& reply, std::string_view ending) const;
};

}  // namespace samovar::server
