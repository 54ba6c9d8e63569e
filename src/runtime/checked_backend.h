// Protects against model files that change while in use. Some back ends read weights from the mapped files during a
// step: the embedding table, for example, or every matrix with --no-repack.
#pragma once

#include <memory>

#include "formats/checkpoint.h"
#include "plan/backend.h"

namespace samovar {

// Wraps `backend` so that a step throws BackendFailure if it may have read a changed file. That step's logits are never
// sampled, and its KV pages are never cached. The checkpoint must outlive the result.
std::unique_ptr<Backend> with_file_check(std::unique_ptr<Backend> backend, const Checkpoint& checkpoint);

}  // namespace samovar
