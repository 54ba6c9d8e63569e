// One client's connection, with blocking reads and writes for the thread that serves it. Every wait has a deadline, and
// also ends when the server closes.
#pragma once

#include <string>
#include <string_view>

#include "base/sizes.h"
#include "server/http/socket.h"

namespace samovar::server {

struct HttpLimits {
  size_t body = 32 * kMiB;
  size_t connections = 1024;
  std::chrono::seconds patience{30};  // the timeout for a client that neither sends nor reads
};

// What all connections share.
struct HttpSharedState {
  HttpLimits limits;
  WakeEvent draining;  // set when the server stops accepting new requests
  WakeEvent closing;   // set when the requests in progress must end too
};

class Connection {
 public:
  Connection(Socket socket, HttpSharedState& shared) : socket_(std::move(socket)), shared_(shared) {}

  HttpSharedState& shared() { return shared_; }

  // What has been received and not yet parsed.
  std::string& unread() { return unread_; }

  // Waits for the first bytes of the next request. Returns false after `longest`, or if the server is draining.
  bool await_request(Clock::duration longest);

  // Appends to unread(), and returns the number of bytes. Throws a 408 at the deadline.
  size_t receive(Clock::time_point deadline);

  void send(std::string_view bytes);

  // Waits for the event or the deadline. Throws ConnectionLost if the client leaves, and a 503 if the server closes.
  void wait(const WakeEvent& wakeup, Clock::time_point deadline);

  // A lingering close: stops writing, and discards input for a short time. Closing with unread input would reset the
  // connection, and the client might never see its response.
  void linger();

 private:
  Socket socket_;
  HttpSharedState& shared_;
  std::string unread_;
};

}  // namespace samovar::server
