// Lets any number of threads use one engine. It has no thread of its own: a caller that has nothing to deliver runs the
// next step for all. So a caller's slow callback holds up nobody else, and a callback may itself be a caller.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/engine.h"

namespace samovar::library {

// How a caller follows its requests, whose own callbacks may run on any caller's thread.
struct Follower {
  // Between steps, on any caller's thread. Moves what the requests' callbacks have gathered to where `deliver` finds
  // it, and says whether there was any. It never runs during `deliver`.
  std::function<bool()> collect = [] { return false; };

  // On the caller's thread, perhaps during a step. It must not throw.
  std::function<void()> deliver;

  // Between steps, on any caller's thread.
  std::function<bool()> is_cancelled = [] { return false; };
};

class SharedEngine {
 public:
  explicit SharedEngine(Engine engine) : engine_(std::move(engine)) {}

  // Returns their outcomes in order, once all have ended; there may then be more to collect. Throws if one has failed.
  // The model must have checked them.
  std::vector<Outcome> run(std::vector<Request> requests, const Follower& follower = {});

 private:
  struct Call {
    const Follower& follower;
    std::vector<Request> unsubmitted;
    std::vector<RequestId> requests;
    std::vector<Outcome> outcomes;
    bool has_news = false;  // from `collect` until `deliver` has returned
  };

  void step(std::unique_lock<std::mutex>& lock);

  Engine engine_;  // belongs to the caller that is stepping
  std::mutex mutex_;
  std::condition_variable stepped_;
  std::list<Call> calls_;
  bool is_stepping_ = false;
  std::exception_ptr breakdown_;  // a step that throws leaves the engine in no known state
};

}  // namespace samovar::library
