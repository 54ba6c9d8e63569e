// What one request holds of the memory for requests: its body, and all that is made of it.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>

#include "base/heap.h"
#include "server/http/exchange.h"
#include "service/memory_budget.h"
#include "service/tenant_semaphore.h"
#include "text/json.h"

namespace samovar::server {

constexpr size_t kLeastRequestMemory = 8 * kMiB;

// The part of the whole memory budget that requests get, unless the user sets it.
size_t default_request_memory(uint64_t budget);

// Bodies have a budget of their own, so a request that waits with its body holds nothing that others need to finish.
struct RequestBudgets {
  explicit RequestBudgets(size_t capacity);

  MemoryBudget::Status status() const;  // of both together

  std::shared_ptr<MemoryBudget> bodies;
  std::shared_ptr<MemoryBudget> work;
  std::atomic<size_t> freed_since_trim = 0;
  TenantSemaphore parsing;
  TenantSemaphore preparing;
};

class RequestMemory {
 public:
  RequestMemory(RequestBudgets& budgets, TenantId tenant, bool takes_turns, Exchange& exchange);
  RequestMemory(const RequestMemory&) = delete;
  RequestMemory& operator=(const RequestMemory&) = delete;
  ~RequestMemory();

  // Waits until there is room for it.
  void read_body();
  const std::string& body() const { return body_; }
  Json parsed_body() const;
  Json parsed_body_if_any() const { return body_.empty() ? Json::object() : parsed_body(); }

  // Rendering and tokenizing a large body take a core, so only a few of a tenant's requests do that at once, if the
  // server has other tenants. Do not wait for a model while holding the turn.
  std::optional<TenantSemaphore::Permit> await_permit(const EventWait& wait = {}) const;

  // Returns what `step` makes, with its allocations counted; they stay reserved until the request ends. If memory runs
  // short, the step is unwound, and called again once more is free, so it must not have told the client anything.
  // Afterwards the body is gone. Call it once, with no lease held. Throws a 413 for a step that cannot fit.
  template <class Step>
  auto prepare(Step step, const EventWait& wait = {}) {
    std::optional<std::invoke_result_t<Step, const HeapLimit&>> result;
    repeat_until_it_fits([&](const HeapLimit& heap) { result.emplace(step(heap)); }, wait ? wait : silent_wait());
    return std::move(result).value();
  }

  const std::shared_ptr<Reservation>& work() const { return work_; }
  const RequestBudgets& budgets() const { return budgets_; }

 private:
  EventWait silent_wait() const;
  void note_freed(size_t bytes);
  void repeat_until_it_fits(const std::function<void(const HeapLimit&)>& step, const EventWait& wait);

  RequestBudgets& budgets_;
  TenantId tenant_;
  bool takes_turns_;
  Exchange& exchange_;
  Reservation for_body_;
  std::shared_ptr<Reservation> work_;  // a job may outlive its request by a step
  std::string body_;
  size_t prepared_bytes_ = 0;
};

}  // namespace samovar::server
