// Resource limits for rendering. A template comes with a downloaded model and is untrusted, so it must not be able to
// hang the process or exhaust its memory or stack. Text, List and Dict charge their own work and memory to the budget,
// so a filter cannot forget to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/sizes.h"

namespace samovar::jinja {

constexpr size_t kLargestSource = kMiB;
constexpr size_t kDeepestSyntax = 40;       // so that parsing fits in the 512 KiB stack of a macOS thread
constexpr size_t kDeepestValue = 128;       // nesting of lists and dicts
constexpr size_t kDeepestEvaluation = 600;  // the height of an expression's AST, and the interpreter's recursion
constexpr size_t kLongestText = 128 * kMiB;
constexpr size_t kLongestList = 4'000'000;
constexpr size_t kLongestRange = 100'000;  // as in jinja2's sandbox

struct Limits {
  uint64_t steps = 100'000'000;  // a step is about one AST node, one list item, or 64 copied bytes
  size_t memory = 512 * kMiB;
};

// While a Budget exists, the work of the thread that created it is charged to it, and throws once it exceeds a limit.
// Work on a thread without a Budget is unlimited.
class Budget {
 public:
  explicit Budget(Limits limits);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  static void spend(uint64_t steps = 1);
  static void spend_on_bytes(size_t bytes);

 private:
  friend class MemoryReservation;

  Limits limits_;
  uint64_t steps_ = 0;
  size_t memory_ = 0;
  Budget* outer_;  // the thread's previous budget, which the destructor restores
};

// Charges memory to the current thread's Budget, and releases it on destruction. It must not outlive that Budget.
class MemoryReservation {
 public:
  MemoryReservation() = default;
  MemoryReservation(MemoryReservation&& other) noexcept { *this = std::move(other); }
  MemoryReservation& operator=(MemoryReservation&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryReservation() {
    if (budget_ != nullptr) budget_->memory_ -= bytes_;
  }

  void grow(size_t bytes);

 private:
  Budget* budget_ = nullptr;
  size_t bytes_ = 0;
};

// Increments a recursion depth for its own lifetime, and throws if that would exceed `limit`. `what` is a plural noun
// for the error message.
class DepthGuard {
 public:
  DepthGuard(size_t& depth, size_t limit, const char* what) : depth_(depth) {
    if (depth == limit) fail_too_deep(limit, what);
    ++depth_;
  }
  ~DepthGuard() { --depth_; }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;

  [[noreturn]] static void fail_too_deep(size_t limit, const char* what);

 private:
  size_t& depth_;
};

}  // namespace samovar::jinja
