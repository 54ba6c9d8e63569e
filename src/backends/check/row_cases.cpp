// Checks the kernels that work on single rows, at sizes that a small decoder does not reach: wide norms, late
// positions, and the selection from a large vocabulary.
#include <numeric>

#include "backends/check/cases.h"
#include "backends/check/evaluation.h"
#include "backends/check/random_plan.h"
#include "backends/check/small_plan.h"
#include "backends/reference/reference_backend.h"

namespace samovar::check {
namespace {

void check_norms(Trial& trial, size_t width) {
  constexpr size_t kRows = 9;
  SmallPlan parts;
  const Value x = parts.table(kRows, width, 0.01F).rows;  // so small that epsilon matters
  const Value rms = parts.builder.norm(x, {ops::Norm::Kind::rms, width, 1e-5F, parts.vector(width)});
  const ops::Norm centred{ops::Norm::Kind::layer, width, 1e-5F, parts.vector(width), parts.vector(width)};
  parts.builder.sum(rms, parts.builder.norm(x, centred));
  const Plan& plan = parts.builder.plan();
  const std::vector<TokenId> tokens = random_tokens(kRows, kRows, 1);
  const auto backend = trial.on_device(plan, limits_for(kRows));
  const std::vector<float> whole = evaluate(*backend, tokens);
  trial.expect_close(whole, evaluate(*make_reference_backend(plan, limits_for(kRows)), tokens), kFloatLimit);
  trial.expect_same_bits(kAcrossBatches, evaluate(*backend, tokens, {.chunks = {1}}), whole);
}

// RoPE's angles near the end of a long context, and the embeddings of a position and of a segment.
void check_positions(Trial& trial) {
  constexpr size_t kRows = 20;
  constexpr size_t kHead = 160;
  const std::vector<TokenId> tokens = random_tokens(kRows, kRows, 1);
  const std::array pages{PageId{0}};
  const auto compare = [&](const Plan& plan, const Run& run) {
    BackendLimits limits = limits_for(kRows);
    limits.context += run.position_offset;
    trial.expect_close(outputs_of(*trial.on_device(plan, limits), run),
                       outputs_of(*make_reference_backend(plan, limits), run), kFloatLimit);
  };

  SmallPlan rotary;
  RopeTable table{.magnitude = 1.1, .growth = 0.1, .original_context = 8192};
  for (size_t i = 0; i < kHead / 2 - 3; ++i) table.frequencies.push_back(std::pow(0.85, i));
  rotary.builder.rope(rotary.table(kRows, 2 * kHead).rows, {rotary.builder.add(table), kHead});
  compare(rotary.builder.plan(), {tokens, 0, pages, kRows, 250'000});

  SmallPlan learned;
  Value x = learned.table(kRows, kHead).rows;
  for (const auto by : {ops::Embed::By::position, ops::Embed::By::segment})
    x = x + learned.table(kRows, kHead, 1, by).rows;
  compare(learned.builder.plan(), {.tokens = tokens, .page_table = pages, .output_count = kRows, .second_segment = 7});
}

// The kTopLogits largest of an output, as pairs of token and logit, in the order of the tokens.
std::vector<float> top_of(const Logits& logits, size_t output) {
  const std::span<const float> row = logits[output];
  const auto token = [&](size_t index) { return index_of(logits.token_at(output, index)); };
  const auto rank = [&](size_t index) {
    return std::pair(std::isfinite(row[index]) ? -row[index] : -INFINITY, token(index));
  };
  std::vector<size_t> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::nth_element(order, order.begin() + kTopLogits - 1, {}, rank);
  order.resize(kTopLogits);
  std::ranges::sort(order, {}, token);
  std::vector<float> pairs;
  for (const size_t index : order) pairs.insert(pairs.end(), {static_cast<float>(token(index)), row[index]});
  return pairs;
}

// The rows are plain, full of ties, all negative, and partly not finite.
void check_top_logits(Trial& trial) {
  constexpr size_t kRows = 4;
  constexpr size_t kWidth = 50'001;
  SmallPlan parts;
  const SmallPlan::Table table = parts.table(kRows, kWidth);
  table.row(0).back() = 9;
  for (float& logit : table.row(1)) logit = std::round(logit);
  for (float& logit : table.row(2)) logit -= 20;
  table.row(3)[7] = NAN;
  table.row(3)[kWidth / 2] = -INFINITY;

  const auto backend =
      trial.on_device(parts.builder.plan(), {.rows = kRows, .outputs = kRows, .context = kRows, .pages = 1});
  const std::array tokens{TokenId{0}, TokenId{1}, TokenId{2}, TokenId{3}};
  const std::array pages{PageId{0}};
  const std::array runs{Run{tokens, 0, pages, kRows}};
  backend->submit({.runs = runs, .wants_only_top_logits = true});
  const Logits selected = backend->wait();
  const Logits whole{table.values.data(), kWidth, kWidth};
  for (size_t i = 0; i < kRows; ++i) trial.expect_same_bits(kWithWholeRows, top_of(selected, i), top_of(whole, i));
}

}  // namespace

Case norms_case(size_t width) {
  return {fmt::format("norms/{}", width), "norms", [width](Trial& trial) { check_norms(trial, width); }};
}

Case positions_case() { return {"positions", "RoPE and position embeddings", check_positions}; }

Case top_logits_case() { return {"top-logits", "the top logits", check_top_logits}; }

}  // namespace samovar::check
