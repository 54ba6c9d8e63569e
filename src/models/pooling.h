// Decides whether a model generates text, embeds or reranks, and how it pools: how the final hidden states of an
// input's tokens become one vector.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"

namespace samovar {

// Numbered as GGUF's pooling_type. `none` keeps every token's hidden state. With `rank` the model outputs a score for
// each token, and the first token's is the result.
enum class Pooling { none, mean, cls, last, rank };

// What a model is opened for.
struct Purpose {
  enum class Kind { model_default, generation, embedding };
  Kind kind = Kind::model_default;
  std::optional<Pooling> pooling;  // overrides the model's pooling; if set, the model pools whatever `kind` is
};

struct PoolingChoice {
  std::optional<Pooling> pooling;  // empty if the model generates
  std::vector<std::string> notes;  // for the log
};

struct Family;

// Reads the pooling from GGUF's pooling_type, or from the files that sentence-transformers keeps beside the weights.
// Throws if the model cannot serve the purpose, or has a sentence-transformers module that is not implemented.
PoolingChoice choose_pooling(const Checkpoint& checkpoint, const Family& family, const Purpose& purpose);

}  // namespace samovar
