// An error with the HTTP status that the client gets. The dialects also use the status in the error's JSON body.
#pragma once

#include <optional>
#include <string>

#include "base/transient_error.h"
#include "runtime/request_error.h"

namespace samovar {

class HttpError : public Error {
 public:
  HttpError(int status, const std::string& message) : Error(message), status_(status), reason_(message) {}

  // Converts any error that a request has caused. A transient error is a 503, and an error without a kind is a 400.
  static HttpError from(const Error& error) {
    if (const auto* same = dynamic_cast<const HttpError*>(&error)) return *same;
    HttpError result(dynamic_cast<const TransientError*>(&error) != nullptr ? 503 : 400, error.what());
    if (const auto* refusal = dynamic_cast<const RequestError*>(&error)) {
      result.status_ = status_of(refusal->kind());
      result.reason_ = Error(refusal->reason());
    }
    if (const auto* too_long = dynamic_cast<const PromptTooLong*>(&error)) result.too_long_ = too_long->sizes;
    return result;
  }

  int status() const { return status_; }
  const char* reason() const { return reason_.what(); }  // for the log: unlike what(), it never quotes a prompt
  const std::optional<PromptTooLong::Sizes>& too_long() const { return too_long_; }

 private:
  static int status_of(RequestError::Kind kind) {
    switch (kind) {
      case RequestError::Kind::invalid:
        return 400;
      case RequestError::Kind::not_found:
        return 404;
      case RequestError::Kind::too_large:
        return 413;
      case RequestError::Kind::busy:
        return 503;
      case RequestError::Kind::failed:
        break;
    }
    return 500;
  }

  int status_;
  Error reason_;  // not a string, because copying an exception must not throw
  std::optional<PromptTooLong::Sizes> too_long_;
};

inline HttpError out_of_memory() { return {503, "The server is out of memory. Try again shortly."}; }

// Thrown when nothing more can be sent to the client.
class ConnectionLost : public std::exception {};

}  // namespace samovar
