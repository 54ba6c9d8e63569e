// Guards a back end that reads weights from their files while it runs, such as embeddings or all with --no-repack.
#pragma once

#include <memory>

#include "formats/checkpoint.h"
#include "plan/backend.h"

namespace samovar {

// The same back end, but a step that may have read changed files ends in a BackendFailure. So its logits reach nobody,
// and its pages enter no cache. The checkpoint must outlive the result.
std::unique_ptr<Backend> checking_files(std::unique_ptr<Backend> backend, const Checkpoint& checkpoint);

}  // namespace samovar
