// Error handling. Bad input throws an Error, whose message is one line that names the cause and the remedy. Only a
// broken internal invariant aborts the process.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace samovar {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

[[noreturn]] void abort_on_bug(const char* invariant);

// An assertion that stays on in release builds: aborts unless `holds`. No input may be able to trigger it.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) abort_on_bug(invariant);
}

}  // namespace samovar
