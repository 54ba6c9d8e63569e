#include "cluster/bundles.h"

#include "plan/op_members.h"

namespace samovar::cluster {
namespace {

constexpr size_t kPortionBytes = 4 * kMiB;
constexpr size_t kAlignment = 32;

size_t block_bytes(const Weight& weight) { return round_up(weight.rows * weight.row_bytes(), kAlignment); }
size_t scale_bytes(const Weight& weight) {
  return round_up(weight.rows * weight.scale_count() * sizeof(float), kAlignment);
}

}  // namespace

std::vector<Bundle> bundles_of(const Plan& plan) {
  std::vector<Bundle> bundles(plan.layer_starts.size());
  std::vector<bool> is_bundled(plan.weights.size());
  for (size_t i = 0; i < plan.ops.size(); ++i) {
    for_each_member<WeightId>(plan.ops[i], [&](WeightId weight) {
      if (is_bundled[index_of(weight)]) return;
      is_bundled[index_of(weight)] = true;
      Bundle& bundle = bundles[plan.layer_of(i)];
      bundle.weights.push_back(weight);
      bundle.size += block_bytes(plan[weight]) + scale_bytes(plan[weight]);
    });
  }
  std::erase_if(bundles, [](const Bundle& bundle) { return bundle.size == 0; });
  return bundles;
}

void serialize_bundle(const Plan& plan, const Bundle& bundle, const BytesSink& take, const BytesSink& copied) {
  std::vector<std::byte> portion;
  uint64_t done = 0;
  WeightReader reader;
  for (const WeightId id : bundle.weights) {
    const Weight& weight = plan[id];
    const auto release = [&] {
      copied(weight.tensor->data);
      if (weight.mxfp4_exponents != nullptr) copied(weight.mxfp4_exponents->data);
    };
    const auto append = [&](Bytes bytes) {
      if (portion.size() >= kPortionBytes) {
        take(portion);
        portion.clear();
        release();
      }
      portion.insert(portion.end(), bytes.begin(), bytes.end());
      done += bytes.size();
    };
    const auto pad = [&] { append(std::vector<std::byte>(round_up(done, kAlignment) - done)); };
    for (size_t row = 0; row < weight.rows; ++row) append(reader.blocks(weight, row));
    pad();
    for (size_t i = 0, count = weight.scale_count(); i < weight.rows * count; ++i) {
      const float scale = weight.scale(i / count, i % count);
      append(std::as_bytes(std::span(&scale, 1)));
    }
    pad();
    release();
  }
  if (!portion.empty()) take(portion);
}

void rebind_weights(Bytes bytes, const Bundle& bundle, Plan& plan, std::deque<Tensor>& tensors) {
  for (const WeightId id : bundle.weights) {
    const Weight old = plan[id];
    const auto next_tensor = [&](BlockType type, size_t columns, size_t size) {
      tensors.push_back({.name = old.tensor->name,
                         .type = type,
                         .shape = {old.rows, columns},
                         .size = size,
                         .data = bytes.first(size)});
      bytes = bytes.subspan(size);
      return &tensors.back();
    };
    Weight& weight = plan.weights[index_of(id)];
    weight = {next_tensor(old.type, old.columns, block_bytes(old)), old.rows, old.columns, old.type};
    if (old.scale_count() > 0)
      weight.scales = {next_tensor(BlockType::f32, old.scale_count(), scale_bytes(old)), 1, old.scales->tile_columns};
  }
}

}  // namespace samovar::cluster
