// An HTTP client for the hub, on libcurl, with keep-alive. The token is sent only to the hub's own origin (scheme, host
// and port). Messages never show more of a URL than its origin, since the rest may carry credentials.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"

namespace samovar::hub {

// The server cannot be reached, or cannot answer at the moment.
class Unreachable : public Error {
 public:
  using Error::Error;
};

struct Response {
  long status = 0;
  std::string origin;                          // "https://host:port" of the server that answered
  std::map<std::string, std::string> headers;  // names in lower case
  std::chrono::seconds retry_after{0};         // from Retry-After, which may also be a date

  bool succeeded() const { return status >= 200 && status < 300; }
  // Empty if the header is absent.
  std::string header(const std::string& name) const;
};

class HttpClient {
 public:
  // Receives a successful response's body piece by piece. Returning false ends the transfer.
  using Receiver = std::function<bool(const Response&, std::string_view)>;

  HttpClient(const std::string& hub_url, std::string token, std::chrono::seconds stall_limit);

  const std::string& hub_origin() const { return hub_origin_; }
  bool has_token() const { return !token_.empty(); }

  // Follows redirects. `range` is "first-last", or empty for everything.
  Response get(const std::string& url, const std::string& range, const Receiver& receive);
  // Follows redirects only while they stay on the hub.
  Response head(const std::string& url);

 private:
  struct HandleDeleter {
    void operator()(void* handle) const;
  };

  Response follow(std::string url, const std::string& range, const Receiver* receive);
  Response perform(const std::string& url, const std::string& range, const Receiver* receive);
  void configure(const std::string& url);

  std::unique_ptr<void, HandleDeleter> handle_;
  std::string hub_origin_;
  std::string token_;
  std::chrono::seconds stall_limit_;
};

// Percent-encodes a path, keeping its slashes.
std::string escape_url_path(std::string_view path);

// Percent-encodes slashes too.
std::string escape_url_component(std::string_view text);

// `link` may be relative to `base`.
std::string resolve_url(const std::string& base, const std::string& link);

}  // namespace samovar::hub
