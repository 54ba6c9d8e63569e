#include "text/jinja/budget.h"

#include "base/error.h"

namespace samovar::jinja {
namespace {

constexpr size_t kBytesInAStep = 64;

thread_local Budget* current = nullptr;

}  // namespace

Budget::Budget(Limits limits) : limits_(limits), outer_(std::exchange(current, this)) {}

Budget::~Budget() { current = outer_; }

void Budget::spend(uint64_t steps) {
  if (current == nullptr) return;
  current->steps_ += steps;
  if (current->steps_ > current->limits_.steps) fail("rendering takes more than {} steps", current->limits_.steps);
}

void Budget::spend_on_bytes(size_t bytes) { spend(1 + bytes / kBytesInAStep); }

void MemoryReservation::grow(size_t bytes) {
  if (current == nullptr) return;
  budget_ = current;
  bytes_ += bytes;
  budget_->memory_ += bytes;
  if (budget_->memory_ > budget_->limits_.memory) {
    fail("rendering needs more than {} of memory", format_bytes(budget_->limits_.memory));
  }
}

void DepthGuard::fail_too_deep(size_t limit, const char* what) { fail("{} nest more than {} deep", what, limit); }

}  // namespace samovar::jinja
