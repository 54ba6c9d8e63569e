#include "server/http/http_server.h"

#include <sys/resource.h>

#include <system_error>

#include "base/log.h"

namespace samovar::server {
namespace {

// Connections beyond the limit that still get a response, usually a 503. Further ones are closed at once.
constexpr size_t kMaxConnectionsBeyondLimit = 64;
constexpr size_t kDescriptorsOfConnection = 3;
constexpr size_t kOtherDescriptors = 64;
constexpr std::chrono::seconds kLongestIdleTime{120};
constexpr std::chrono::seconds kLongestFirstWait{10};
constexpr std::chrono::seconds kLongestFirstWaitBeyondLimit{1};

// Raises the limit on open files as far as needed and allowed. Returns how many of the connections then fit.
size_t connections_that_fit(size_t wanted) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const rlim_t needed = wanted * kDescriptorsOfConnection + kOtherDescriptors;
  files.rlim_cur = std::max(files.rlim_cur, std::min(needed, files.rlim_max));
  setrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_cur >= needed) return wanted;
  return (std::max<size_t>(files.rlim_cur, 2 * kOtherDescriptors) - kOtherDescriptors) / kDescriptorsOfConnection;
}

}  // namespace

HttpServer::HttpServer(Listener listener, const HttpLimits& limits, HttpHandler& handler)
    : listener_(std::move(listener)),
      handler_(handler),
      shared_{limits},
      max_threads_(connections_that_fit(limits.connections + kMaxConnectionsBeyondLimit)) {
  const size_t usual = max_threads_ - std::min(kMaxConnectionsBeyondLimit, max_threads_ / 4);
  if (usual < limits.connections) {
    log_warning("The limit on open files allows only {} connections. Raise ulimit -n for more.", usual);
    shared_.limits.connections = usual;
  }
  acceptor_ = std::thread([this] { accept_all(); });
}

HttpServer::~HttpServer() {
  shared_.closing.set();
  drain(Clock::time_point::max(), WakeEvent());
}

void HttpServer::drain(Clock::time_point deadline, const WakeEvent& interrupt) {
  shared_.draining.set();
  if (acceptor_.joinable()) acceptor_.join();
  listener_.close();
  while (join_ended_threads() > 0 && wait_for_any({interrupt.awaited(), thread_ended_.awaited()}, deadline) == 1)
    continue;
}

// Returns how many threads still run.
size_t HttpServer::join_ended_threads() {
  thread_ended_.reset();
  std::unique_lock lock(mutex_);
  std::list<std::thread> ended = std::exchange(ended_, {});
  const size_t running = running_.size();
  lock.unlock();
  for (std::thread& thread : ended) thread.join();
  return running;
}

void HttpServer::accept_all() {
  while (wait_for_any({shared_.draining.awaited(), thread_ended_.awaited(), listener_.awaited()}) != 0) {
    join_ended_threads();
    try {
      while (std::optional<Socket> socket = listener_.accept()) start_thread(std::move(*socket));
      if (errno == EMFILE || errno == ENFILE) throw std::system_error(errno, std::generic_category());
    } catch (const std::bad_alloc&) {  // a warning would need memory too
      wait_for_any({shared_.draining.awaited()}, Clock::now() + std::chrono::milliseconds(10));
    } catch (const std::exception& error) {
      log_warning("A connection cannot be served: {}.", error.what());
      wait_for_any({shared_.draining.awaited()}, Clock::now() + std::chrono::seconds(1));
    }
  }
}

void HttpServer::start_thread(Socket socket) {
  auto connection = std::make_shared<Connection>(std::move(socket), shared_);
  std::unique_lock lock(mutex_);
  if (running_.size() >= max_threads_) return;
  const LimitStatus limit_status =
      running_.size() < shared_.limits.connections ? LimitStatus::within_limit : LimitStatus::beyond_limit;
  std::list<std::thread> fresh(1);
  try {
    fresh.front() = std::thread([this, limit_status, self = fresh.begin(), connection] {
      serve(*connection, limit_status);
      const std::lock_guard ending(mutex_);
      ended_.splice(ended_.end(), running_, self);
      thread_ended_.set();
    });
    running_.splice(running_.end(), fresh);
  } catch (const std::system_error&) {
    // No thread could be started, and so no other connection could be served either. The accepting thread may as well
    // send the 503 itself.
    lock.unlock();
    serve(*connection, LimitStatus::without_thread);
  }
}

void HttpServer::serve(Connection& connection, LimitStatus limit_status) {
  const auto first_wait = limit_status == LimitStatus::within_limit ? kLongestFirstWait : kLongestFirstWaitBeyondLimit;
  try {
    for (auto longest = std::min(first_wait, shared_.limits.patience); connection.await_request(longest);
         longest = kLongestIdleTime) {
      Exchange exchange(connection);
      answer(exchange, limit_status);
      if (!exchange.keeps_alive()) return connection.linger();
    }
  } catch (const std::exception&) {  // the client has left, or no error can be sent to it
  }
}

void HttpServer::answer(Exchange& exchange, LimitStatus limit_status) {
  const auto refuse = [&](const HttpError& error) {
    if (exchange.has_responded()) throw ConnectionLost();
    handler_.refuse(exchange, error);
  };
  try {
    exchange.read_head();
    if (limit_status != LimitStatus::within_limit) exchange.close_afterwards();
    if (limit_status == LimitStatus::without_thread)
      return refuse({503, "The system cannot start another thread. Try again shortly."});
    if (limit_status == LimitStatus::beyond_limit && !handler_.admits_beyond_limit(exchange))
      return refuse({503, "The server has too many connections. Try again shortly."});
    handler_.handle(exchange);
  } catch (const ConnectionLost&) {
    throw;
  } catch (const Error& error) {
    refuse(HttpError::from(error));
  } catch (const std::bad_alloc&) {
    refuse(out_of_memory());
  } catch (const std::exception& error) {
    log_line(LogLevel::error, fmt::format("A request met a bug: {}", typeid(error).name()));
    refuse({500, fmt::format("The server has a bug: {}", error.what())});
  }
}

}  // namespace samovar::server
