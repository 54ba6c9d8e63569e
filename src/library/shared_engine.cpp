#include "library/shared_engine.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace samovar::library {

void SharedEngine::step(std::unique_lock<std::mutex>& lock) {
  is_stepping_ = true;
  try {
    for (Call& call : calls_) {
      for (Request& request : std::exchange(call.unsubmitted, {}))
        call.requests.push_back(engine_.submit(std::move(request)));
      if (!call.follower.is_cancelled()) continue;
      for (const RequestId request : call.requests) engine_.cancel(request);
    }
    lock.unlock();
    const std::vector<Outcome> ended = engine_.step();
    lock.lock();
    for (Call& call : calls_) {
      for (const Outcome& outcome : ended) {
        if (std::ranges::binary_search(call.requests, outcome.request)) call.outcomes.push_back(outcome);
      }
      call.has_news = call.has_news || call.follower.collect();
    }
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    breakdown_ = std::current_exception();
  }
  is_stepping_ = false;
  stepped_.notify_all();
}

std::vector<Outcome> SharedEngine::run(std::vector<Request> requests, const Follower& follower) {
  const size_t count = requests.size();
  std::unique_lock lock(mutex_);
  if (breakdown_) fail("An earlier failure has left this model unusable. Free it, and load it again.");
  const auto call = calls_.insert(calls_.end(), {follower, std::move(requests)});
  while (call->has_news || (call->outcomes.size() < count && !breakdown_)) {
    if (call->has_news) {
      lock.unlock();
      follower.deliver();
      lock.lock();
      call->has_news = false;
    } else if (is_stepping_) {
      stepped_.wait(lock);
    } else {
      step(lock);
    }
  }
  std::vector<Outcome> outcomes = std::move(call->outcomes);
  calls_.erase(call);
  if (outcomes.size() < count) std::rethrow_exception(breakdown_);

  std::ranges::sort(outcomes, {}, &Outcome::request);
  for (const Outcome& outcome : outcomes) {
    if (outcome.ending == Ending::failed) throw Error(outcome.error);
  }
  return outcomes;
}

}  // namespace samovar::library
