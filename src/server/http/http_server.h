// Accepts connections, and gives each a thread. Handlers are therefore plain code that may wait, and a slow client
// holds up its own thread only.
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

  // The head has been read. What this throws before it responds goes to refuse().
  virtual void handle(Exchange& exchange) = 0;
  // For a connection beyond the limit, whose head has been read: whether its one request is handled all the same.
  virtual bool spares(Exchange& exchange) = 0;
  virtual void refuse(Exchange& exchange, const HttpError& error) = 0;
};

class HttpServer {
 public:
  HttpServer(Listener listener, const HttpLimits& limits, HttpHandler& handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  // Ends the requests that are still under way, with an error.
  ~HttpServer();

  // Takes no more requests, and waits for those under way until the deadline or the bell.
  void drain(Clock::time_point deadline, const WakeEvent& hurry);

 private:
  void accept_all();
  void start_thread(Socket socket);
  enum class Standing { within_limit, beyond_limit, without_thread };
  void serve(Connection& connection, Standing standing);
  void answer(Exchange& exchange, Standing standing);
  size_t join_ended_threads();

  Listener listener_;
  HttpHandler& handler_;
  HttpCommons commons_;
  const size_t most_threads_;  // for the connections within the limit, and the spare ones
  WakeEvent thread_ended_;
  std::mutex mutex_;
  std::list<std::thread> running_;
  std::list<std::thread> ended_;
  std::thread acceptor_;
};

}  // namespace samovar::server
