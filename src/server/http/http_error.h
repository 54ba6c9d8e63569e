// A refusal with its HTTP status. Any other Error that a request causes is a 400.
#pragma once

#include <string>

#include "base/error.h"

namespace samovar::server {

class HttpError : public Error {
 public:
  HttpError(int status, const std::string& message) : Error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

// Nothing more can be said to the client.
class ConnectionLost : public std::exception {};

}  // namespace samovar::server
