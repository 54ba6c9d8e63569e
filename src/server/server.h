// The HTTP server: who may ask, and which route answers.
#pragma once

#include <atomic>
#include <memory>

#include "server/api_keys.h"
#include "server/browser_guard.h"
#include "server/http/http_server.h"
#include "server/service/engine_thread.h"
#include "server/service/served_model.h"

namespace samovar::server {

struct ServerOptions {
  HttpLimits limits;
  BrowserGuard browsers;
  bool serves_slots = true;
  bool serves_metrics = true;
  size_t longest_queue = 256;
  std::chrono::milliseconds longest_silence = std::chrono::seconds(10);  // of a stream
};

class Server : HttpHandler {
 public:
  // It answers at once, and says that the model is loading until it is started. Model and keys must outlive it.
  Server(Listener listener, ServerOptions options, const ApiKeys& keys);

  void start(const ServedModel& model, Engine engine);
  void drain(Clock::time_point deadline, const Bell& hurry) { http_.drain(deadline, hurry); }

 private:
  void handle(Exchange& exchange) override;
  void refuse(Exchange& exchange, const HttpError& error) override;
  Caller identify(Exchange& exchange) const;

  ServerOptions options_;
  const ApiKeys& keys_;
  const ServedModel* model_ = nullptr;
  std::unique_ptr<EngineThread> engine_;
  std::atomic<bool> is_ready_ = false;
  HttpServer http_;  // last, so that its threads end first
};

}  // namespace samovar::server
