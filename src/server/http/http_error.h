// A refusal with its HTTP status. Any other Error that a request causes is a 400.
#pragma once

#include <string>

#include "base/error.h"

namespace samovar::server {

class HttpError : public Error {
 public:
  HttpError(int status, const std::string& message) : HttpError(status, message, message) {}

  // For a message that may quote a prompt, which only the client may see. The log gets `reason`.
  HttpError(int status, const std::string& message, const std::string& reason)
      : Error(message), status_(status), reason_(reason) {}

  int status() const { return status_; }
  const char* reason() const { return reason_.what(); }

 private:
  int status_;
  Error reason_;  // and not a string, since copying an exception must not throw
};

inline HttpError out_of_memory() { return {503, "The server is out of memory. Try again shortly."}; }

// Nothing more can be said to the client.
class ConnectionLost : public std::exception {};

}  // namespace samovar::server
