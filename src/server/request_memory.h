// Accounts for the memory of one request against --request-memory: its body, and everything that is made from it. A
// request waits when the budget is taken, and gets a 413 if it could never fit.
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

constexpr size_t kMinRequestMemory = 8 * kMiB;

// The part of the whole memory budget that requests get, unless the user sets it.
size_t default_request_memory(uint64_t budget);

// The budgets that all requests share. Bodies have their own, so that a request that waits with its body holds no
// memory that other requests need in order to finish.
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
  RequestMemory(RequestBudgets& budgets, TenantId tenant, bool limits_concurrency, Exchange& exchange);
  RequestMemory(const RequestMemory&) = delete;
  RequestMemory& operator=(const RequestMemory&) = delete;
  ~RequestMemory();

  // Receives the body, after waiting until the budget has room for it.
  void read_body();
  const std::string& body() const { return body_; }
  Json parsed_body() const;
  Json parsed_body_if_any() const { return body_.empty() ? Json::object() : parsed_body(); }

  // Rendering and tokenizing a large body occupy a core. So on a server with several tenants, only a few requests of
  // each may do that at once, and each needs a permit. Do not wait for a model while holding one.
  std::optional<TenantSemaphore::Permit> await_permit(const EventWait& wait = {}) const;

  // Runs `step` with its allocations counted, and returns its result. What it still holds stays reserved until the
  // request ends. If memory runs short, the step is unwound and run again once more is free, so it must not have sent
  // anything to the client. The body is freed afterwards. Call this once, with no lease held. Throws a 413 if the step
  // can never fit.
  template <class Step>
  auto prepare(Step step, const EventWait& wait = {}) {
    std::optional<std::invoke_result_t<Step, const HeapLimit&>> result;
    retry_until_it_fits([&](const HeapLimit& heap) { result.emplace(step(heap)); }, wait ? wait : plain_wait());
    return std::move(result).value();
  }

  const std::shared_ptr<Reservation>& work() const { return work_; }
  const RequestBudgets& budgets() const { return budgets_; }

 private:
  EventWait plain_wait() const;
  void note_freed(size_t bytes);
  void retry_until_it_fits(const std::function<void(const HeapLimit&)>& step, const EventWait& wait);

  RequestBudgets& budgets_;
  TenantId tenant_;
  bool limits_concurrency_;
  Exchange& exchange_;
  Reservation for_body_;
  std::shared_ptr<Reservation> work_;  // shared with the job, which may outlive its request by one engine step
  std::string body_;
  size_t prepared_bytes_ = 0;
};

}  // namespace samovar::server
