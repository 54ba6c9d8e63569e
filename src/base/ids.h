// Strongly typed ids, which the compiler keeps from being mixed up with each other or with counts.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace samovar {

enum class TokenId : int32_t {};
enum class PageId : int32_t {};
enum class RequestId : uint64_t {};
enum class TenantId : uint32_t {};

// Requests share cached prefixes only if they have the same owner. A tenant can use salts to isolate groups of its own
// requests from each other.
struct CacheOwner {
  TenantId tenant{};
  uint64_t salt = 0;
  auto operator<=>(const CacheOwner&) const = default;  // NOLINT(modernize-use-nullptr): about generated code
};

// The id as an index into a table.
template <class Id>
requires std::is_enum_v<Id>
constexpr size_t index_of(Id id) { return static_cast<size_t>(id); }

template <class Id>
requires std::is_enum_v<Id>
constexpr Id id_at(size_t index) { return static_cast<Id>(index); }

}  // namespace samovar
