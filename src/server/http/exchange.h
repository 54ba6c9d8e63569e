// One HTTP/1.1 request and its response. Boost.Beast parses the request, and stays out of this header for its size.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/http/connection.h"

namespace samovar::server {

// Reading throws an HttpError for what is malformed, too large or too slow. Any call may throw ConnectionLost.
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

  // Takes the prefix off the path. Returns false, and does nothing, if the path lies outside it.
  bool enter(std::string_view prefix);

  std::optional<std::string_view> header(std::string_view name) const;

  // `make_room` is called before a body is received. It returns how many bytes may be held, from `least` to `most`.
  using RoomMaker = std::function<size_t(size_t least, size_t most)>;
  std::string read_body(const RoomMaker& make_room);

  void add_header(std::string_view name, std::string_view value);
  void respond(int status, std::string_view content_type, std::string_view body);

  // For a body that `write` gives in pieces. A long one is sent as it is written.
  using Sink = std::function<void(std::string_view piece)>;
  void respond_in_pieces(int status, std::string_view content_type, const std::function<void(const Sink&)>& write);

  // A response of server-sent events.
  void begin_stream();
  void stream(std::string_view text);
  void end_stream();

  // The listener gets the status once, before the response's last bytes are sent. It is 499 if they never are.
  void before_end(std::function<void(int status)> listener) { listener_ = std::move(listener); }

  void wait(const WakeEvent& wakeup, Clock::time_point deadline) { connection_.wait(wakeup, deadline); }

  bool has_responded() const { return has_responded_; }
  bool keeps_alive() const { return keeps_alive_; }
  void close_afterwards() { may_keep_alive_ = false; }

 private:
  struct Parser;

  bool parse_unread();
  bool is_chunked() const;
  std::string head(int status);
  void begin_chunks(int status, std::string_view content_type);
  void announce_end(int status);

  Connection& connection_;
  std::unique_ptr<Parser> parser_;
  std::string headers_;
  size_t head_bytes_ = 0;  // these two have been parsed
  size_t head_lines_ = 0;
  size_t prefix_size_ = 0;
  std::function<void(int status)> listener_;
  bool has_responded_ = false;
  bool may_keep_alive_ = true;
  bool keeps_alive_ = false;
};

}  // namespace samovar::server
