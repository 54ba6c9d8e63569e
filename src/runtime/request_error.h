// Why a request cannot be served, as a kind that the server turns into an HTTP status and the C API into its own.
// Any other Error that a request causes counts as `invalid`.
#pragma once

#include <string>

#include "base/error.h"

namespace samovar {

class RequestError : public Error {
 public:
  enum class Kind {
    invalid,    // the caller must change the request
    not_found,  // it names a model that is not served
    too_large,  // it needs more memory than one request may have
    busy,       // it may succeed later
    failed,     // the engine failed while it ran
  };

  RequestError(Kind kind, const std::string& message) : RequestError(kind, message, message) {}

  // For a message that may quote a prompt, which only the caller may see. The log gets `reason`.
  RequestError(Kind kind, const std::string& message, const std::string& reason)
      : Error(message), kind_(kind), reason_(reason) {}

  Kind kind() const { return kind_; }
  const char* reason() const { return reason_.what(); }

 private:
  Kind kind_;
  Error reason_;  // not a string, because copying an exception must not throw
};

// A prompt that does not fit the context. Agents look for this error, and then shorten their history.
class PromptTooLong : public RequestError {
 public:
  struct Sizes {
    size_t prompt;  // in tokens
    size_t context;
  };

  PromptTooLong(Sizes its_sizes, const std::string& message) : RequestError(Kind::invalid, message), sizes(its_sizes) {}

  Sizes sizes;
};

}  // namespace samovar
