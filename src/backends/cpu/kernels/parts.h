// What the sources of one instruction set give to its table. kernels.h describes each.
#pragma once

#include "backends/cpu/kernels/kernels.h"

namespace samovar::SAMOVAR_ISA {

WeightKernels float_weight_kernels(BlockType type);
WeightKernels integer_weight_kernels(BlockType type);
void finish_panel(PanelTotals main, Activation activation, float limit, PanelTotals factor, const PanelOutput& out);

CacheKernels float_cache_kernels(CacheType type);
CacheKernels integer_cache_kernels(CacheType type);
void softmax(const SegmentRead& values, const float* units, float* scores, std::byte* partials);
void merge(Partial& total, const Partial& next, size_t head_size);

void convolve(const ConvolutionTile& given, size_t row_count, float* state);
void recur(const RecurrenceTile& given, size_t row_count, float* state);

void add(const float* left, const float* right, size_t size, float* out);
void add_scaled(const float* values, float scale, size_t size, float* sum);
void scale(const float* values, float factor, size_t size, float* out);
void gate(const float* gates, Activation activation, const float* values, size_t size, float* out);
void normalize(const float* values, const NormWeights& weights, float* out);
void rotate(const float* head, const float* angles, size_t pairs, float* out);

void read_memory(const std::byte* bytes, size_t size);
void multiply_in_vain(Operands operands, size_t count);

}  // namespace samovar::SAMOVAR_ISA
