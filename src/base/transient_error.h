// An error that a retry may fix: the system is short of a resource, or a file is still being written.
#pragma once

#include "base/error.h"

namespace samovar {

class TransientError : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void fail_transient(fmt::format_string<Args...> format, Args&&... args) {
  throw TransientError(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace samovar
