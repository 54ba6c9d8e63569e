// Finds what an op refers to (weights, KV caches, RoPE tables) by walking the members of its struct with Boost.PFR.
// Nothing is listed by hand, so a new op, or a new weight of an old one, cannot be forgotten.
#pragma once

#include <boost/pfr/core.hpp>
#include <optional>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/error.h"
#include "plan/plan.h"

namespace samovar {
namespace op_members {

template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

template <class T>
inline constexpr bool kIsVector = false;
template <class T>
inline constexpr bool kIsVector<std::vector<T>> = true;

// A member of a class type that is no plain struct, optional or vector does not compile.
template <class Wanted, class Member, class Visit>
void walk(Member& member, const Visit& visit) {
  using Type = std::remove_const_t<Member>;
  if constexpr (std::is_same_v<Type, Wanted>) {
    visit(member);
  } else if constexpr (kIsOptional<Type>) {
    if (member) walk<Wanted>(*member, visit);
  } else if constexpr (kIsVector<Type>) {
    for (auto& item : member) walk<Wanted>(item, visit);
  } else if constexpr (std::is_class_v<Type>) {
    boost::pfr::for_each_field(member, [&](auto& field) { walk<Wanted>(field, visit); });
  }
}

}  // namespace op_members

// Calls `visit` with each member of the type `Wanted`, however deeply it is nested, in the order of declaration.
// `Wanted` is typically WeightId, KvCacheId, RopeId or Projection. Unless the op is const, `visit` may change it.
template <class Wanted, class MaybeConstOp, class Visit>
void for_each_member(MaybeConstOp& op, const Visit& visit) {
  std::visit([&](auto& kind) { op_members::walk<Wanted>(kind, visit); }, op.kind);
}

// Only KvWrite writes to a KV cache. Any other op that names one reads it.
inline std::optional<KvCacheId> kv_cache_read_by(const Op& op) {
  std::optional<KvCacheId> found;
  if (std::holds_alternative<ops::KvWrite>(op.kind)) return found;
  for_each_member<KvCacheId>(op, [&](KvCacheId id) {
    ensure(!found, "an op reads at most one KV cache");
    found = id;
  });
  return found;
}

}  // namespace samovar
