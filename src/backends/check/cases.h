// The cases of the self-check. Each is a small plan with random weights, whose results on the device are compared with
// the reference back end's within a limit, and with each other bit for bit.
//
// A driver compiles a kernel anew for each weight type and head size, and may get just one of them wrong. So a case's
// name has its types and head sizes, and a model needs the cases with its own.
#pragma once

#include "backends/check/trial.h"
#include "backends/gpu/kernel_interface.h"

namespace samovar::check {

struct Case {
  std::string name;     // such as "weights/q4_k"
  std::string subject;  // for messages, such as "q4_k weights"
  std::function<void(Trial&)> run;
};

std::vector<Case> cases_for(const Plan& plan);
// Every weight type, cache type and op, in the sizes that most published models have.
std::vector<Case> all_cases(const DeviceInfo& device);

// weight_cases.cpp

std::string type_name(BlockType type);  // in lower case

struct WeightForm {
  BlockType type;
  bool is_ragged = false;  // its rows are no multiple of 256 weights, or of 64 floats
  bool is_scaled = false;  // it has TileScales
};

Case weights_case(WeightForm form);

// attention_cases.cpp

enum class MaskKind { causal, whole_spans, bidirectional };

// It has the cache's types and head sizes, and a sliding window if the cache has any.
Case attention_case(KvCache kv_cache, size_t gqa_ratio, MaskKind mask = MaskKind::causal);

// row_cases.cpp

Case norms_case(size_t width);
Case positions_case();
Case top_logits_case();

// media_cases.cpp

Case media_case();  // ops::ReadMedia, ops::Clamp, and RoPE on three axes
Case tower_case();

// layer_cases.cpp

// The kernels that quantize activations are the same for all weight types, so these two need only f32 and q4_k.
// That type has offsets, and so reads the activations' sums too.
Case layers_case(BlockType type);
Case experts_case(BlockType type);
Case rarer_ops_case();
Case recurrence_case(ops::Recur::Rule rule, size_t key_size, size_t value_size);
Case integer_coopmat_case();

}  // namespace samovar::check
