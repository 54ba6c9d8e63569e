// From a tensor that was found to the weight that it holds. Each function throws if the tensor's shape or type is
// wrong.
#pragma once

#include "models/checkpoint/tensor_finder.h"

namespace samovar {

// Which of a layer's experts is meant. Only a stacked tensor cares.
struct ExpertChoice {
  size_t index = 0;
  size_t of = 1;
};

Weight stored_matrix(const FoundTensor& found, size_t rows, size_t columns, ExpertChoice expert);

// Hugging Face's MXFP4: one tensor of codes, and one of their blocks' exponents.
Weight stored_mxfp4_matrix(FoundTensor codes, const Tensor& exponents, size_t rows, size_t columns,
                           ExpertChoice expert);

// Any shape will do that has the right number of floats.
Weight stored_vector(const FoundTensor& found, size_t size, ExpertChoice expert);

}  // namespace samovar
