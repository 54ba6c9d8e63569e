// Whether a model generates or gives vectors, and how its tokens' last hidden rows become one vector.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"

namespace samovar {

// Numbered as in GGUF files. With `none` every row is kept. With `rank` a row is one score, and the first counts.
enum class Pooling { none, mean, cls, last, rank };

// What a model is opened for.
struct Purpose {
  enum class Kind { its_own, generation, embedding };
  Kind kind = Kind::its_own;
  std::optional<Pooling> pooling;  // in place of the model's own; it makes any kind an embedding
};

struct PoolingChoice {
  std::optional<Pooling> pooling;  // without it, the model generates
  std::vector<std::string> notes;  // for the log
};

struct Family;

// From GGUF's pooling_type, or from the files that sentence-transformers keeps beside the weights. Throws if the model
// cannot serve the purpose, or has a step after pooling that is not implemented.
PoolingChoice choose_pooling(const Checkpoint& checkpoint, const Family& family, const Purpose& purpose);

}  // namespace samovar
