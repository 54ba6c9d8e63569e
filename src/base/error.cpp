#include "base/error.h"

#include <cstdio>
#include <cstdlib>

namespace samovar {

void abort_on_bug(const char* invariant) {
  std::fprintf(stderr, "samovar has a bug, please report it. This should always hold: %s\n", invariant);
  std::abort();
}

}  // namespace samovar
