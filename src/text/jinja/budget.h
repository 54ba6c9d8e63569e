// The limits that keep a template, which comes with a downloaded model, from hanging or exhausting the process.
// Texts, lists and dicts pay for their own work and memory, so no filter can forget to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/sizes.h"

namespace samovar::jinja {

constexpr size_t kLargestSource = kMiB;
constexpr size_t kDeepestSyntax = 40;  // so that parsing fits the 512 KiB stack of a macOS thread
constexpr size_t kDeepestValue = 128;
constexpr size_t kDeepestEvaluation = 600;
constexpr size_t kLongestText = 128 * kMiB;
constexpr size_t kLongestList = 4'000'000;
constexpr size_t kLongestRange = 100'000;  // as in jinja2's sandbox

struct Limits {
  uint64_t steps = 100'000'000;
  size_t memory = 512 * kMiB;
};

// While a Budget lives, its thread's work counts against it. Work outside any budget is free.
class Budget {
 public:
  explicit Budget(Limits limits);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  static void spend(uint64_t steps = 1);
  static void spend_on_bytes(size_t bytes);

 private:
  friend class Reservation;

  Limits limits_;
  uint64_t steps_ = 0;
  size_t memory_ = 0;
  Budget* outer_;
};

// Memory that counts against the thread's budget until this is destroyed, which must be before the budget is.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&& other) noexcept { *this = std::move(other); }
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation() {
    if (budget_ != nullptr) budget_->memory_ -= bytes_;
  }

  void grow(size_t bytes);

 private:
  Budget* budget_ = nullptr;
  size_t bytes_ = 0;
};

// Counts one level of a recursion for as long as it lives.
class Nesting {
 public:
  Nesting(size_t& depth, size_t limit, const char* what) : depth_(depth) {
    if (depth == limit) fail_too_deep(limit, what);
    ++depth_;
  }
  ~Nesting() { --depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

  [[noreturn]] static void fail_too_deep(size_t limit, const char* what);

 private:
  size_t& depth_;
};

}  // namespace samovar::jinja
