// The HTTP server: who may ask, and what the audit log hears of it.
#pragma once

#include <atomic>
#include <memory>

#include "server/api_keys.h"
#include "server/http/http_server.h"
#include "server/routes.h"

namespace samovar::server {

class Server : HttpHandler {
 public:
  // It answers at once, and says that the model is loading until it is started. Keys, storage and pool must outlive it.
  Server(Listener listener, ServerOptions options, const ApiKeys& keys, Storage& storage);

  void start(ModelPool& pool) { pool_ = &pool; }
  void drain(Clock::time_point deadline, const WakeEvent& hurry) { http_.drain(deadline, hurry); }

 private:
  void handle(Exchange& exchange) override;
  bool spares(Exchange& exchange) override;
  void refuse(Exchange& exchange, const HttpError& error) override;
  Caller identify(Exchange& exchange, std::string_view route);
  void audit_at_end(Exchange& exchange, std::string_view route, const Caller& caller,
                    std::shared_ptr<const Receipt> receipt);

  ServerOptions options_;
  const ApiKeys& keys_;
  Storage& storage_;
  RequestBudgets budgets_;
  RefusedMedia refused_media_;
  RequestHistories histories_;
  std::atomic<ModelPool*> pool_ = nullptr;
  HttpServer http_;  // last, so that its threads end first
};

}  // namespace samovar::server
