// Structs are written member by member with Boost.PFR, so a new op needs no code here. The disk cache finds its entries
// by these bytes: a new member of an old op changes them for every model that uses the op, unless it is left out while
// unset, as `first_row` and `part` are below. tests/plan/plan_test.cpp notices such a change.
#include "plan/fingerprint.h"

#include <boost/pfr/core.hpp>
#include <type_traits>

namespace samovar {
namespace {

class FingerprintWriter {
 public:
  template <class... Parts>
  void add_all(const Parts&... parts) {
    (add(parts), ...);
  }

  std::string text;

 private:
  template <class T>
  void add(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      text.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      boost::pfr::for_each_field(value, [this](const auto& member) { this->add(member); });
    }
  }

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

  // Only a rank's piece sets `part` and `first_row`. Unset, they add nothing, not even a flag. The structured bindings
  // stop compiling when one of these structs gains a member.
  void add(const Weight& whole) {
    const auto& [tensor, rows, columns, type, is_quantizable, first_row, row_order, column_order, transposed_from,
                 exponents, scales, change, part] = whole;
    add_all(tensor, rows, columns, type, is_quantizable, first_row, row_order, column_order, transposed_from, exponents,
            scales, change);
    if (part) add_all(part->first, part->of);
  }

  void add(const ops::Embed& whole) {
    const auto& [table, by, first_row] = whole;
    add_all(table, by);
    if (first_row) add(*first_row);
  }

  void add(const ops::Attention& whole) {
    const auto& [kv_cache, head_count, scale, sinks, is_causal, sees_whole_span] = whole;
    add_all(kv_cache, head_count, scale, sinks, is_causal);
    if (sees_whole_span) add(sees_whole_span);
  }
};

}  // namespace

Fingerprint fingerprint_of(const Plan& plan, size_t context) {
  FingerprintWriter structure;
  FingerprintWriter types;
  FingerprintWriter scales;
  FingerprintWriter ropes;
  structure.add_all(plan.ops, plan.weights);
  for (const auto& [head_count, keys, values, window, is_latent, layer, first_slot, view_of] : plan.kv_caches) {
    structure.add_all(head_count, window, is_latent, layer);
    if (first_slot > 0 || view_of) structure.add_all(first_slot, view_of);
    for (const auto& [size, type, scale] : {keys, values}) {
      structure.add_all(size);
      types.add_all(type);
      if (type == CacheType::f8_e4m3) scales.add_all(scale);
    }
  }
  for (const RopeTable& table : plan.ropes) {
    const auto& [frequencies, magnitude, long_frequencies, growth, original_context, axes] = table;
    ropes.add_all(table.frequencies_in(context), magnitude, growth, original_context);
    if (!axes.empty()) ropes.add_all(axes);
  }
  return {structure.text, types.text, scales.text, ropes.text};
}

}  // namespace samovar
