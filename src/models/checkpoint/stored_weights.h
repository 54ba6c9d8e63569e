// Turns a tensor that TensorFinder found into a Weight: where in the tensor the weight lies, and how to read it. Each
// function throws if the tensor's shape or type is wrong.
#pragma once

#include "models/checkpoint/tensor_finder.h"

namespace samovar {

// One of a layer's `total` experts. It matters only for a tensor that stacks all of them.
struct ExpertIndex {
  size_t index = 0;
  size_t total = 1;
};

Weight stored_matrix(const FoundTensor& found, size_t rows, size_t columns, ExpertIndex expert);

// MXFP4 as Hugging Face stores it: one tensor of 4-bit codes, and another with each block's exponent.
Weight stored_mxfp4_matrix(FoundTensor codes, const Tensor& exponents, size_t rows, size_t columns, ExpertIndex expert);

// A matrix whose rows or columns the tensor may spread over several dimensions, as a convolution's kernel does.
Weight stored_flat_matrix(const FoundTensor& found, size_t rows, size_t columns);

// The tensor may have any shape, as long as it has the right number of floats.
Weight stored_vector(const FoundTensor& found, size_t size, ExpertIndex expert);

}  // namespace samovar
