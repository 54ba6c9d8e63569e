// Sanitized builds run many times slower, so tests that repeat the same code at length do less of it there.
#pragma once

namespace samovar::test {

#ifdef SAMOVAR_SANITIZED
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

template <class T>
constexpr T unless_sanitized(T usual, T sanitized) {
  return kSanitized ? sanitized : usual;
}

}  // namespace samovar::test
