// One client's connection, on a thread of its own. Every wait has a deadline, and ends when the server closes.
#pragma once

#include <string>
#include <string_view>

#include "base/sizes.h"
#include "server/http/socket.h"

namespace samovar::server {

struct HttpLimits {
  size_t body = 32 * kMiB;
  size_t connections = 1024;
  std::chrono::seconds patience{30};  // with a client that neither sends nor reads
};

// What all connections share.
struct HttpCommons {
  HttpLimits limits;
  WakeEvent draining;  // no new request is begun
  WakeEvent closing;   // those under way must end now
};

class Connection {
 public:
  Connection(Socket socket, HttpCommons& commons) : socket_(std::move(socket)), commons_(commons) {}

  HttpCommons& commons() { return commons_; }

  // What has been received and not yet parsed.
  std::string& unread() { return unread_; }

  // Whether another request begins within this time.
  bool await_request(Clock::duration longest);

  // Adds to unread(). Throws a 408 at the deadline.
  size_t receive(Clock::time_point deadline);

  void send(std::string_view bytes);

  // Waits for the bell or the deadline. Throws ConnectionLost if the client leaves, and a 503 if the server closes.
  void wait(const WakeEvent& wakeup, Clock::time_point deadline);

  // Closing with unread input would reset the connection, and the client might never see its answer.
  void linger();

 private:
  Socket socket_;
  HttpCommons& commons_;
  std::string unread_;
};

}  // namespace samovar::server
