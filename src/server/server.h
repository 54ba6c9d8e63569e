// The entry point of every HTTP request: checks its origin and API key, serves the web page, dispatches to a route, and
// writes the audit record.
#pragma once

#include <atomic>
#include <memory>

#include "server/api_keys.h"
#include "server/http/http_server.h"
#include "server/routes.h"

namespace samovar::server {

class Server : HttpHandler {
 public:
  // The server accepts requests at once, and answers "Loading model" until start(). The keys, the storage and the pool
  // must outlive it.
  Server(Listener listener, ServerOptions options, const ApiKeys& keys, Storage& storage);

  void start(ModelPool& pool) { pool_ = &pool; }
  void drain(Clock::time_point deadline, const WakeEvent& interrupt) { http_.drain(deadline, interrupt); }

 private:
  void handle(Exchange& exchange) override;
  bool admits_beyond_limit(Exchange& exchange) override;
  void refuse(Exchange& exchange, const HttpError& error) override;
  Caller identify(Exchange& exchange, std::string_view route);
  void audit_at_end(Exchange& exchange, std::string_view route, const Caller& caller,
                    std::shared_ptr<const AuditRecord> audit_record);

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
