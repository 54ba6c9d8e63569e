// Checks whole layers of a RandomPlan, in which kernels are fused, share buffers and run side by side.
#include "backends/check/cases.h"
#include "backends/check/evaluation.h"
#include "backends/check/random_plan.h"
#include "backends/check/small_plan.h"
#include "backends/reference/reference_backend.h"

namespace samovar::check {
namespace {

constexpr size_t kLayerTokens = 70;
constexpr size_t kExperts = 70;  // more than a subgroup has lanes, and few enough for a grouped GEMM

// Rounding activations to 8 bits adds an error of up to 0.7% in each of eight matmuls, and these add in quadrature.
constexpr double kQuantizedLayerLimit = 0.02;

// The matrices have as few shapes as possible, since each shape has kernels of its own to compile. Floats get two
// layers, because RandomPlan's second layer has the other kind of norm, activation and router.
PlanShape layer_shape(BlockType type) {
  if (!gpu::is_quantized(type)) return {.types = {type}, .width = 64, .hidden_width = 64};
  return {.types = {type},
          .layer_count = 1,
          .width = 256,
          .hidden_width = 256,
          .kv_cache = {2, {64, CacheType::f32}, {64, CacheType::f32}}};
}

class LayerCheck {
 public:
  LayerCheck(Trial& trial, const PlanShape& shape)
      : trial_(trial), model_(shape), device_(trial.on_device(model_.plan(), limits_)) {
    whole_ = evaluate(*device_, tokens_);
    trial.expect_same_bits(kAcrossBatches, evaluate(*device_, tokens_, {{1, 33, 1, 2, 19, 4}, 2}), whole_);
    trial.expect_same_bits(kAcrossBatches, evaluate(*device_, first(4), {.chunks = {1}}), logits(0, 4));
  }

  void compare_with_cpu(double limit) {
    trial_.expect_close(whole_, evaluate(*make_reference_backend(model_.plan(), limits_), tokens_), limit);
  }

  void compare_with(const GpuOptions& options, const Comparison& comparison, size_t length) {
    const auto other = Trial::on_device(model_.plan(), limits_, options);
    trial_.expect_same_bits(comparison, evaluate(*other, first(length)), logits(0, length));
  }

  // Only for a plan of f32 weights.
  void check_nans() {
    const size_t token = index_of(tokens_.front());
    model_.poison(token);
    const std::vector<float> poisoned = evaluate(*trial_.on_device(model_.plan(), limits_), first(2));
    trial_.expect_nans(poisoned);
  }

  // Resumes from a snapshot that has left the device, and from drafts that are accepted after their step.
  void check_states() {
    const std::array pages{PageId{0}};
    const std::array saves{StateSnapshot{20, PageId{1}}};
    outputs_of(*device_,
               {.tokens = first(26), .page_table = pages, .output_count = 7, .saves = saves, .draft_count = 6});
    const auto resume = [&](size_t slot, PageId state, std::span<const Replay> replays) {
      return outputs_of(*device_,
                        {.tokens = first(slot + 1).last(1),
                         .first_slot = slot,
                         .page_table = pages,
                         .output_count = 1,
                         .state = state},
                        replays);
    };
    trial_.expect_same_bits(kAcrossBatches, resume(24, PageId{0}, std::array{Replay{PageId{0}, 0, 4}}), logits(24, 1));
    device_->import_page(Group::state, PageId{2}, exported(*device_, Group::state, 20, PageId{1}));
    trial_.expect_same_bits(kAfterImport, resume(20, PageId{2}, {}), logits(20, 1));
  }

 private:
  std::span<const TokenId> first(size_t count) const { return std::span(tokens_).first(count); }
  std::span<const float> logits(size_t row, size_t count) const {
    return std::span(whole_).subspan(row * RandomPlan::kVocabulary, count * RandomPlan::kVocabulary);
  }

  Trial& trial_;
  const BackendLimits limits_ = limits_for(kLayerTokens);
  const std::vector<TokenId> tokens_ = random_tokens(kLayerTokens, RandomPlan::kVocabulary, 1);
  RandomPlan model_;
  std::unique_ptr<Backend> device_;
  std::vector<float> whole_;
};

void check_layers(Trial& trial, BlockType type) {
  LayerCheck check(trial, layer_shape(type));
  check.compare_with_cpu(gpu::is_quantized(type) ? kQuantizedLayerLimit : kFloatLimit);
  check.compare_with(trial.cutting_options(), kWhenCut, 6);
  if (type == BlockType::f32) check.check_nans();
}

// With rounded activations, a router may rightly choose other experts than the CPU's, so only floats are compared.
void check_experts(Trial& trial, BlockType type) {
  PlanShape shape = layer_shape(type);
  shape.expert_count = gpu::is_quantized(type) ? 5 : kExperts;
  LayerCheck check(trial, shape);
  if (!gpu::is_quantized(type)) check.compare_with_cpu(kFloatLimit);
  check.compare_with(trial.cutting_options(), kWhenCut, 4);
}

void check_rarer_ops(Trial& trial) {
  PlanShape shape = layer_shape(BlockType::f32);
  shape.expert_count = 5;
  shape.has_extras = true;
  LayerCheck(trial, shape).compare_with_cpu(kFloatLimit);
}

void check_recurrence(Trial& trial, const ops::Recur& recurrence) {
  PlanShape shape = layer_shape(BlockType::f32);
  shape.layer_count = 1;
  shape.recurrence = recurrence;
  LayerCheck check(trial, shape);
  check.compare_with_cpu(kFloatLimit);
  check.check_states();
}

void check_integer_coopmat(Trial& trial) {
  GpuOptions plain = trial.options();
  plain.device.integer_coopmat.reset();
  LayerCheck(trial, layer_shape(BlockType::q4_k)).compare_with(plain, kWithoutCoopmat, kLayerTokens);
}

}  // namespace

Case layers_case(BlockType type) {
  const std::string name = type_name(type);
  return {fmt::format("layers/{}", name), fmt::format("layers of {} weights", name),
          [type](Trial& trial) { check_layers(trial, type); }};
}

Case experts_case(BlockType type) {
  const std::string name = type_name(type);
  return {fmt::format("experts/{}", name), fmt::format("experts of {} weights", name),
          [type](Trial& trial) { check_experts(trial, type); }};
}

Case rarer_ops_case() { return {"rarer-ops", "gates, sinks and the rarer activations", check_rarer_ops}; }

Case recurrence_case(ops::Recur::Rule rule, size_t key_size, size_t value_size) {
  const bool is_delta = rule == ops::Recur::Rule::delta;
  return {fmt::format("recurrence/{}/{}x{}", is_delta ? "delta" : "mamba", key_size, value_size),
          is_delta ? "Gated DeltaNet" : "Mamba-2", [=](Trial& trial) {
            check_recurrence(trial, {rule, 4, 2, key_size, value_size});
          }};
}

Case integer_coopmat_case() { return {"integer-tiles", "quantized weights", check_integer_coopmat}; }

}  // namespace samovar::check
