// One HTTP/1.1 request and its response. Boost.Beast parses the request, and is kept out of this header because it is
// slow to compile.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/http/connection.h"

namespace samovar::server {

// Reading throws an HttpError for a request that is malformed, too large or too slow. Any call may throw
// ConnectionLost.
class Exchange {
 public:
  explicit Exchange(Connection& connection);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  void read_head();
  std::string_view method() const;
  std::string_view path() const;  // without the query
  std::optional<std::string> query(std::string_view name) const;

  // Removes the prefix from path(). Returns false, and does nothing, if the path is not under that prefix.
  bool strip_prefix(std::string_view prefix);

  std::optional<std::string_view> header(std::string_view name) const;

  // `reserve` is called before a large body is received. It reserves between `least` and `most` bytes of memory, and
  // returns how many.
  using MemoryReserver = std::function<size_t(size_t least, size_t most)>;
  std::string read_body(const MemoryReserver& reserve);

  void add_header(std::string_view name, std::string_view value);
  void respond(int status, std::string_view content_type, std::string_view body);

  // Responds with a body that `write` produces in pieces. A long body is sent as it is written, in chunked encoding.
  using Sink = std::function<void(std::string_view piece)>;
  void respond_in_pieces(int status, std::string_view content_type, const std::function<void(const Sink&)>& write);

  // A response of server-sent events (SSE).
  void begin_stream();
  void stream(std::string_view text);
  void end_stream();

  // The listener gets the status once, before the response's last bytes are sent. If they never are, it gets 499.
  void before_end(std::function<void(int status)> listener) { listener_ = std::move(listener); }

  // Waits for the event or the deadline. Throws ConnectionLost if the client leaves, and a 503 if the server closes.
  void wait(const WakeEvent& wakeup, Clock::time_point deadline = Clock::time_point::max()) {
    connection_.wait(wakeup, deadline);
  }

  bool has_responded() const { return has_responded_; }
  bool keeps_alive() const { return keeps_alive_; }
  void close_afterwards() { may_keep_alive_ = false; }

 private:
  struct Parser;

  bool parse_unread();
  bool is_chunked() const;
  std::string head(int status);
  void begin_chunks(int status, std::string_view content_type);
  void report_status(int status);

  Connection& connection_;
  std::unique_ptr<Parser> parser_;
  std::string headers_;
  size_t head_bytes_ = 0;  // bytes and lines of the head that have been parsed so far
  size_t head_lines_ = 0;
  size_t prefix_size_ = 0;
  std::function<void(int status)> listener_;
  bool has_responded_ = false;
  bool may_keep_alive_ = true;
  bool keeps_alive_ = false;
};

}  // namespace samovar::server
