// The kernels that table.cpp collects into one instruction set's table. kernels.h describes each.
#pragma once

#include "backends/cpu/kernels/kernels.h"

namespace samovar::SAMOVAR_ISA {

MatmulKernels float_matmul_kernels(BlockType type);
std::optional<MatmulKernels> int16_matmul_kernels(BlockType type);
MatmulKernels quantized_matmul_kernels(BlockType type);
void epilogue(PanelTotals main, Activation activation, float limit, PanelTotals multiplier, const PanelOutput& out);

KvCacheKernels float_cache_kernels(CacheType type);
KvCacheKernels int16_cache_kernels();
KvCacheKernels quantized_cache_kernels(CacheType type);
void softmax(const SegmentRead& values, const float* score_scales, float* scores, std::byte* partials);
void merge(PartialSoftmax& total, const PartialSoftmax& next, size_t head_size);

void convolve(const ConvolutionTile& given, size_t row_count, float* state);
void recur(const RecurrenceTile& given, size_t row_count, float* state);

void add(const float* left, const float* right, size_t size, float* out);
void add_scaled(const float* values, float scale, size_t size, float* sum);
void scale(const float* values, float factor, size_t size, float* out);
void gate(const float* gates, Activation activation, const float* values, size_t size, float* out);
void normalize(const float* values, const NormWeights& weights, float* out);
void rope(const float* head, const float* angles, size_t pairs, float* out);

void read_memory(const std::byte* bytes, size_t size);
void multiply_at_peak(OperandType operand_type, size_t count);

}  // namespace samovar::SAMOVAR_ISA
