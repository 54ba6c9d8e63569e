#include "server/request_memory.h"

#include <algorithm>

namespace samovar::server {
namespace {

constexpr size_t kBytesOfExchange = 96 * kKiB;  // its thread's stack, and a piece of its response
constexpr size_t kUsualCopiesOfBody = 4;

// Bodies of these sizes take a few milliseconds to parse, and to render and tokenize. Smaller ones need no permit.
constexpr size_t kLargeToParse = 256 * kKiB;
constexpr size_t kLargeToPrepare = 16 * kKiB;

}  // namespace

size_t default_request_memory(uint64_t budget) {
  constexpr uint64_t kEnoughForSmallBudgets = 128 * kMiB;
  constexpr uint64_t kEnoughForAny = 4 * kGiB;
  return std::clamp(budget / 16, std::clamp<uint64_t>(budget / 4, kMinRequestMemory, kEnoughForSmallBudgets),
                    kEnoughForAny);
}

RequestBudgets::RequestBudgets(size_t capacity)
    : bodies(std::make_shared<MemoryBudget>(capacity / 4)),
      work(std::make_shared<MemoryBudget>(capacity - capacity / 4)) {}

MemoryBudget::Status RequestBudgets::status() const {
  const MemoryBudget::Status first = bodies->status();
  const MemoryBudget::Status second = work->status();
  return {first.held_bytes + second.held_bytes, first.waiting_requests + second.waiting_requests};
}

RequestMemory::RequestMemory(RequestBudgets& budgets, TenantId tenant, bool limits_concurrency, Exchange& exchange)
    : budgets_(budgets),
      tenant_(tenant),
      limits_concurrency_(limits_concurrency),
      exchange_(exchange),
      for_body_(budgets.bodies, tenant),
      work_(std::make_shared<Reservation>(budgets.work, tenant)) {
  keep_spare_memory();
}

RequestMemory::~RequestMemory() { note_freed(std::max(prepared_bytes_, work_->bytes())); }

// The next request may use another malloc arena, and so not reuse what this one has freed. Freed memory is therefore
// returned to the system before it is returned to the budget.
void RequestMemory::note_freed(size_t bytes) {
  constexpr size_t kTrimsForLargestRequest = 8;
  if ((budgets_.freed_since_trim += bytes) < work_->largest() / kTrimsForLargestRequest) return;
  budgets_.freed_since_trim = 0;
  trim_heap();
}

EventWait RequestMemory::plain_wait() const {
  return [this](const WakeEvent& wakeup) { exchange_.wait(wakeup); };
}

void RequestMemory::read_body() {
  body_ = exchange_.read_body([this](size_t least, size_t most) {
    const size_t bytes = std::max(least, std::min(most, for_body_.largest()));
    for_body_.await(bytes, plain_wait());
    return bytes;
  });
  for_body_.shrink_to(body_.size());
}

std::optional<TenantSemaphore::Permit> RequestMemory::await_permit(const EventWait& wait) const {
  if (!limits_concurrency_ || body_.size() < kLargeToPrepare) return std::nullopt;
  return std::make_optional<TenantSemaphore::Permit>(budgets_.preparing, tenant_, wait ? wait : plain_wait());
}

Json RequestMemory::parsed_body() const {
  std::optional<TenantSemaphore::Permit> permit;
  if (limits_concurrency_ && body_.size() >= kLargeToParse) permit.emplace(budgets_.parsing, tenant_, plain_wait());
  return parse_json(body_, "The request's body");
}

void RequestMemory::retry_until_it_fits(const std::function<void(const HeapLimit&)>& step, const EventWait& wait) {
  const size_t largest = work_->largest();
  for (size_t bytes = kBytesOfExchange + kUsualCopiesOfBody * body_.size();;) {
    work_->await(std::min(bytes, largest), wait);
    try {
      const HeapLimit heap([this](size_t wanted) { return work_->try_reserve(wanted); });
      HeapLimit::claim(kBytesOfExchange);
      step(heap);
      prepared_bytes_ = round_up(heap.held(), HeapLimit::kStep);
      break;
    } catch (const HeapLimitReached& shortage) {
      if (shortage.wanted > largest) throw needs_too_much_memory(largest);
      note_freed(work_->bytes());
      bytes = 2 * shortage.wanted;  // doubling keeps the cost of all attempts below twice that of the last
      if (const size_t guess = budgets_.work->largest_estimate(); shortage.wanted <= guess)
        bytes = std::min(bytes, guess);
    }
  }
  std::string().swap(body_);
  note_freed(work_->bytes() - std::min(work_->bytes(), prepared_bytes_));
  work_->shrink_to(prepared_bytes_);
  for_body_.shrink_to(0);
}

}  // namespace samovar::server
