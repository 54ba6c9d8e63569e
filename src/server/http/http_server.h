// A thread-per-connection HTTP server. Handlers are plain blocking code, and a slow client holds up only its own
// thread.
#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "api/http_error.h"
#include "server/http/exchange.h"

namespace samovar::server {

// Called on many threads at once.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Handles a request whose head has been read. An error that it throws before responding is passed to refuse().
  virtual void handle(Exchange& exchange) = 0;
  // Whether to handle this one request although its connection is beyond the limit. Its head has been read.
  virtual bool admits_beyond_limit(Exchange& exchange) = 0;
  virtual void refuse(Exchange& exchange, const HttpError& error) = 0;
};

class HttpServer {
 public:
  HttpServer(Listener listener, const HttpLimits& limits, HttpHandler& handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  // Ends the requests that are still under way, with an error.
  ~HttpServer();

  // Accepts no more requests, and waits for those in progress, until the deadline or until `interrupt` is set.
  void drain(Clock::time_point deadline, const WakeEvent& interrupt);

 private:
  // How a connection stands with the limits on connections and threads.
  enum class LimitStatus { within_limit, beyond_limit, without_thread };

  void accept_all();
  void start_thread(Socket socket);
  void serve(Connection& connection, LimitStatus limit_status);
  void answer(Exchange& exchange, LimitStatus limit_status);
  size_t join_ended_threads();

  Listener listener_;
  HttpHandler& handler_;
  HttpSharedState shared_;
  const size_t max_threads_;  // for the connections within the limit, and a few beyond it
  WakeEvent thread_ended_;
  std::mutex mutex_;
  std::list<std::thread> running_;
  std::list<std::thread> ended_;
  std::thread acceptor_;
};

}  // namespace samovar::server
