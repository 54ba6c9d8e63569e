// What the server remembers of each tenant's recent requests to a model: their usage, for /cache, and the contents of
// the slots. Thread-safe.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "service/reply.h"

namespace samovar::server {

// The contents of a slot (see slots.h): the text of the last request that named it.
struct SlotText {
  uint64_t salt = 0;
  std::vector<TokenId> tokens;
  std::vector<size_t> resume_points;  // shorter lengths from which a later prompt is likely to continue
  std::vector<MediaStart> media;
};

struct PastRequest {
  std::chrono::system_clock::time_point end;
  Usage usage;
};

class RequestHistory {
 public:
  void add_request(TenantId tenant, const Usage& usage) {
    const std::lock_guard lock(mutex_);
    std::deque<PastRequest>& requests = requests_[tenant];
    if (requests.size() == kMaxRequests) requests.pop_front();
    requests.push_back({std::chrono::system_clock::now(), usage});
  }

  // Oldest first.
  std::deque<PastRequest> requests_of(TenantId tenant) {
    const std::lock_guard lock(mutex_);
    return requests_[tenant];
  }

  void set_slot(TenantId tenant, size_t slot, SlotText text) {
    const std::lock_guard lock(mutex_);
    slots_[{tenant, slot}] = std::move(text);
  }

  SlotText slot(TenantId tenant, size_t slot) {
    const std::lock_guard lock(mutex_);
    return slots_[{tenant, slot}];
  }

 private:
  static constexpr size_t kMaxRequests = 200;

  std::mutex mutex_;
  std::map<TenantId, std::deque<PastRequest>> requests_;
  std::map<std::pair<TenantId, size_t>, SlotText> slots_;
};

// One history for each model name, so that a history survives the unloading of its model.
class RequestHistories {
 public:
  RequestHistory& of(const std::string& model) {
    const std::lock_guard lock(mutex_);
    return histories_[model];
  }

 private:
  std::mutex mutex_;
  std::map<std::string, RequestHistory> histories_;
};

}  // namespace samovar::server
