// An error's advice must name settings as its reader sets them: a user of the program by flags, and a caller of the C
// library by the fields of samovar_model_options. Code that both can reach gives its advice both ways.
#pragma once

#include <atomic>

namespace samovar {

// The C library sets this before it does anything else. It has its own copy of the variable.
inline std::atomic<bool> is_called_as_library = false;

inline const char* remedy(const char* with_flags, const char* with_fields) {
  return is_called_as_library ? with_fields : with_flags;
}

}  // namespace samovar
