// Checks the kernels that write and read one form of KV cache. Queries, keys and values are looked up, and the plan's
// output is attention's own, so no residual stream dilutes a fault.
#include "backends/check/cases.h"
#include "backends/check/comparison.h"
#include "backends/check/evaluation.h"
#include "backends/check/random_plan.h"
#include "backends/check/small_plan.h"
#include "backends/reference/reference_backend.h"

namespace samovar::check {
namespace {

constexpr size_t kDistinctTokens = 101;  // one more has a NaN in its key and in its value
constexpr size_t kShortRun = 70;         // tokens: more than a page, and enough for the prefill kernel
constexpr size_t kLongRun = 533;         // slots in at least three segments
constexpr size_t kWindow = 270;          // starts and ends within a segment
constexpr size_t kMaxGqaRatio = 16;      // larger ratios have the same kernels

class AttentionCheck {
 public:
  AttentionCheck(Trial& trial, const KvCache& kv_cache, size_t gqa_ratio, MaskKind mask)
      : trial_(trial), limit_(limit_for(kv_cache)), is_causal_(mask != MaskKind::bidirectional) {
    const size_t size = kv_cache.keys.size;
    const size_t head_count = kv_cache.head_count * gqa_ratio;
    RopeTable table;
    for (size_t i = 0; i < size / 2; ++i) table.frequencies.push_back(std::pow(0.9, i));
    const ops::Rope rope{parts_.builder.add(table), size};
    const Value queries = parts_.builder.rope(parts_.table(kDistinctTokens + 1, head_count * size).rows, rope);
    const Value values = poisoned_rows(kv_cache.head_count, kv_cache.values.size);
    const Value keys =
        parts_.builder.rope(kv_cache.is_latent ? values : poisoned_rows(kv_cache.head_count, size), rope);
    const KvCacheId id = parts_.builder.write_kv(keys, kv_cache.is_latent ? keys : values, kv_cache);
    parts_.builder.attend(
        queries,
        {id, head_count, 1 / std::sqrt(static_cast<float>(size)), {}, is_causal_, mask == MaskKind::whole_spans});
    device_ = trial.on_device(plan(), limits_for(kLongRun));
  }

  void run() {
    const std::vector<float> start = check_short_run();
    check_nans(start);  // the later steps find its NaNs in slots that they must not see
    check_long_run();
    if (is_causal_) check_import(start);
    if (plan().needs_whole_spans()) check_spans();
  }

 private:
  // The scores have a variance of 1, so the keys' rounding changes the weights by as much as the values' rounding
  // changes the values. Cooperative matrices also round the queries and the weights, to f16. These errors add in
  // quadrature, and the factor allows for the spread of a small sample.
  static double limit_for(const KvCache& kv_cache) {
    const double cache = std::hypot(rounding_error(kv_cache.keys.type), rounding_error(kv_cache.values.type));
    const bool is_exact = kv_cache.keys.type == CacheType::f32 && kv_cache.values.type == CacheType::f32;
    return is_exact ? kFloatLimit : 1.25 * std::hypot(cache, rounding_error(CacheType::f16));
  }

  const Plan& plan() { return parts_.builder.plan(); }
  size_t width() { return plan().output_width(); }
  std::span<const TokenId> short_run() const { return std::span(tokens_).first(kShortRun); }

  Value poisoned_rows(size_t head_count, size_t head_size) {
    const SmallPlan::Table table = parts_.table(kDistinctTokens + 1, head_count * head_size);
    std::ranges::fill(table.row(kDistinctTokens), NAN);
    return table.rows;
  }

  std::vector<float> on_cpu(std::span<const TokenId> tokens, const Batching& batching = {},
                            const RandomMedia& media = {}) {
    return evaluate(*make_reference_backend(plan(), limits_for(tokens.size()), trial_.options().team->size()), tokens,
                    batching, media);
  }

  std::vector<float> check_short_run() {
    std::vector<float> whole = evaluate(*device_, short_run());
    trial_.expect_close(whole, on_cpu(short_run()), limit_);
    const Batching mixed{is_causal_ ? std::vector<size_t>{1, 45, 2, 19} : std::vector{kShortRun}, 2};
    trial_.expect_same_bits(kAcrossBatches, evaluate(*device_, short_run(), mixed), whole);
    const auto cutting = Trial::on_device(plan(), limits_for(kShortRun), trial_.cutting_options());
    trial_.expect_same_bits(kWhenCut, evaluate(*cutting, short_run()), whole);
    return whole;
  }

  void check_nans(std::span<const float> clean) {
    constexpr size_t kCleanTokens = 40;
    std::vector<TokenId> tokens = tokens_;
    std::fill(tokens.begin() + kCleanTokens, tokens.end(), id_at<TokenId>(kDistinctTokens));
    const std::vector<float> poisoned = evaluate(*device_, std::span(tokens).first(kShortRun));
    const size_t unharmed = is_causal_ ? kCleanTokens * width() : 0;
    trial_.expect_nans(std::span(poisoned).subspan(unharmed));
    if (is_causal_) trial_.expect_same_bits(kWithNans, std::span(poisoned).first(unharmed), clean.first(unharmed));
    evaluate(*device_, tokens, {.first_output = kLongRun - 1});
  }

  void check_long_run() {
    constexpr size_t kFirst = kLongRun - 23;  // the outputs start just before a segment does
    const std::vector<float> whole = evaluate(*device_, tokens_, {.first_output = kFirst});
    trial_.expect_close(whole, on_cpu(tokens_, {.first_output = kFirst}), limit_);
    if (!is_causal_) return;
    const Batching in_steps{.chunks = {kFirst, 1, 1, 1, 3, 17}, .first_output = kFirst};
    trial_.expect_same_bits(kAcrossBatches, evaluate(*device_, tokens_, in_steps), whole);

    GpuOptions in_passes = trial_.options();
    in_passes.partial_bytes = 1;
    const BackendLimits few_rows{.rows = 40, .outputs = 40, .context = kLongRun, .pages = limits_for(kLongRun).pages};
    const auto backend = Trial::on_device(plan(), few_rows, in_passes);
    trial_.expect_same_bits(kWhenCut, evaluate(*backend, tokens_, {.chunks = {40}, .first_output = kFirst}), whole);
  }

  void check_import(std::span<const float> start) {
    constexpr size_t kKept = 37;
    const std::array first{PageId{0}};
    const std::array second{PageId{1}};
    outputs_of(*device_, {short_run().first(kKept), 0, first, 1});
    device_->import_page(Group::full, second[0], exported(*device_, Group::full, kKept, first[0]));
    trial_.expect_same_bits(kAfterImport, outputs_of(*device_, {short_run().subspan(kKept, 1), kKept, second, 1}),
                            start.subspan(kKept * width(), width()));
  }

  // The first span crosses the start of a segment, and has the second right behind it. Text ends the run.
  void check_spans() {
    constexpr size_t kFirst = kLongRun - 100;
    const RandomMedia media(plan(), {{kFirst + 5, 80}, {kFirst + 85, 9}});
    const std::vector<float> whole = evaluate(*device_, tokens_, {.first_output = kFirst}, media);
    trial_.expect_close(whole, on_cpu(tokens_, {.first_output = kFirst}, media), limit_);
    const Batching in_steps{{kFirst + 3, 9, 30, 40, 1, 5, 12}, 2, kFirst};
    trial_.expect_same_bits(kAcrossBatches, evaluate(*device_, tokens_, in_steps, media), whole);
  }

  Trial& trial_;
  const double limit_;
  const bool is_causal_;
  const std::vector<TokenId> tokens_ = random_tokens(kLongRun, kDistinctTokens, 1);
  SmallPlan parts_;
  std::unique_ptr<Backend> device_;
};

std::string describe(const KvCacheSide& side) { return fmt::format("{}x{}", name_of(side.type), side.size); }

}  // namespace

Case attention_case(KvCache kv_cache, size_t gqa_ratio, MaskKind mask) {
  constexpr std::array kMaskNames{"", "/spans", "/encoder"};
  gqa_ratio = std::min(gqa_ratio, kMaxGqaRatio);
  kv_cache = {.head_count = kv_cache.is_latent ? 1U : 2U,
              .keys = {kv_cache.keys.size, kv_cache.keys.type},
              .values = {kv_cache.values.size, kv_cache.values.type},
              .window = kv_cache.window ? std::optional(kWindow) : std::nullopt,
              .is_latent = kv_cache.is_latent};
  std::string sides = describe(kv_cache.keys);
  if (sides != describe(kv_cache.values)) sides += "+" + describe(kv_cache.values);
  return {
      fmt::format("attention/{}/gqa{}{}{}{}", sides, gqa_ratio, kv_cache.is_latent ? "/mla" : "",
                  kv_cache.window ? "/window" : "", kMaskNames.at(index_of(mask))),
      fmt::format("attention with {} keys and {} values", name_of(kv_cache.keys.type), name_of(kv_cache.values.type)),
      [=](Trial& trial) { AttentionCheck(trial, kv_cache, gqa_ratio, mask).run(); }};
}

}  // namespace samovar::check
