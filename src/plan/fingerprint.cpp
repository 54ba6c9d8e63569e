// Each struct is taken apart with a structured binding, so this file stops compiling when one gains a member. What only
// ranks' pieces have adds nothing to a whole plan's text, by which stored pages are found.
#include "plan/fingerprint.h"

#include <type_traits>

namespace samovar {
namespace {

class Spelling {
 public:
  template <class... Parts>
  void add_all(const Parts&... parts) {
    (add(parts), ...);
  }

  std::string text;

 private:
  template <class Scalar>
  requires std::is_arithmetic_v<Scalar> || std::is_enum_v<Scalar>
  void add(Scalar value) { text.append(reinterpret_cast<const char*>(&value), sizeof value); }

  template <class Item>
  void add(const std::optional<Item>& item) {
    add(item.has_value());
    if (item) add(*item);
  }

  template <class Item>
  void add(const std::vector<Item>& items) {
    add(items.size());
    for (const Item& item : items) add(item);
  }

  void add(const Tensor* tensor) { text += (tensor == nullptr ? "" : tensor->name) + '\0'; }

  void add(const Op& op) {
    const auto& [kind, inputs, width] = op;
    add_all(kind.index(), inputs, width);
    std::visit([this](const auto& one) { this->add(one); }, kind);
  }

  void add(ops::Add /*op*/) {}
  void add(const ops::Exchange& whole) {
    const auto& [kind, rows, peer] = whole;
    add_all(kind, rows, peer);
  }
  void add(const TileScales& whole) {
    const auto& [tensor, tile_rows, tile_columns, factor] = whole;
    add_all(tensor, tile_rows, tile_columns, factor);
  }
  void add(const Reordering& whole) {
    const auto& [outer, inner, unit, start] = whole;
    add_all(outer, inner, unit, start);
  }
  void add(const Weight& whole) {
    const auto& [tensor, rows, columns, type, is_quantizable, first_row, row_order, column_order, transposed_from,
                 exponents, scales, change, part] = whole;
    add_all(tensor, rows, columns, type, is_quantizable, first_row, row_order, column_order, transposed_from, exponents,
            scales, change);
    if (part) add_all(part->first, part->of);
  }
  void add(const Projection& whole) {
    const auto& [matrix, bias] = whole;
    add_all(matrix, bias);
  }
  void add(const ops::Embed& whole) {
    const auto& [table, by, first_row] = whole;
    add_all(table, by);
    if (first_row) add(*first_row);
  }
  void add(const ops::Norm& whole) {
    const auto& [kind, size, epsilon, gain, bias, factor] = whole;
    add_all(kind, size, epsilon, gain, bias, factor);
  }
  void add(const ops::Linear& whole) {
    const auto& [projection, activation, multiplier, limit] = whole;
    add_all(projection, activation, multiplier, limit);
  }
  void add(const ops::Expert& whole) {
    const auto& [up, down] = whole;
    add_all(up, down);
  }
  void add(const ops::Router& whole) {
    const auto& [active, renormalizes, by_sigmoid, bias, factor] = whole;
    add_all(active, renormalizes, by_sigmoid, bias, factor);
  }
  void add(const ops::Moe& whole) {
    const auto& [experts, router] = whole;
    add_all(experts, router);
  }
  void add(const ops::Scale& whole) {
    const auto& [factor] = whole;
    add_all(factor);
  }
  void add(const ops::Gate& whole) {
    const auto& [activation] = whole;
    add_all(activation);
  }
  void add(const ops::Slice& whole) {
    const auto& [first, count, period] = whole;
    add_all(first, count, period);
  }
  void add(const ops::Join& whole) {
    const auto& [run_count] = whole;
    add_all(run_count);
  }
  void add(const ops::Rope& whole) {
    const auto& [table, head_size] = whole;
    add_all(table, head_size);
  }
  void add(const ops::KvWrite& whole) {
    const auto& [kv_cache] = whole;
    add_all(kv_cache);
  }
  void add(const ops::Attention& whole) {
    const auto& [kv_cache, head_count, scale, sinks, is_causal] = whole;
    add_all(kv_cache, head_count, scale, sinks, is_causal);
  }
  void add(const ops::Convolve& whole) {
    const auto& [taps, bias] = whole;
    add_all(taps, bias);
  }
  void add(const ops::Recur& whole) {
    const auto& [rule, heads, key_heads, key_size, value_size, step_bias, decay, skip] = whole;
    add_all(rule, heads, key_heads, key_size, value_size, step_bias, decay, skip);
  }
};

}  // namespace

Fingerprint fingerprint_of(const Plan& plan, size_t context) {
  Spelling structure;
  Spelling types;
  Spelling scales;
  Spelling ropes;
  structure.add_all(plan.ops, plan.weights);
  for (const auto& [head_count, keys, values, window, is_latent, layer] : plan.kv_caches) {
    structure.add_all(head_count, window, is_latent, layer);
    for (const auto& [size, type, scale] : {keys, values}) {
      structure.add_all(size);
      types.add_all(type);
      if (type == CacheType::f8_e4m3) scales.add_all(scale);
    }
  }
  for (const RopeTable& table : plan.ropes) {
    const auto& [frequencies, magnitude, long_frequencies, growth, original_context] = table;
    ropes.add_all(table.frequencies_in(context), magnitude, growth, original_context);
  }
  return {structure.text, types.text, scales.text, ropes.text};
}

}  // namespace samovar
