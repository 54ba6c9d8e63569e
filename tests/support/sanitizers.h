// Sanitized builds run many times slower, so tests that repeat the same code at length do less of it there.
#pragma once

namespace samovar::test {

#ifdef SAMOVAR_SANITIZED
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

}  // namespace samovar::test
