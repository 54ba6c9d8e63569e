// The caller's end of a request that runs: a stream of events, the deltas, and the reply that they add up to.
// Destroying a stream cancels what is left of its request. One thread at a time may use it.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "service/engine_thread.h"

namespace samovar {

class Stream {
 public:
  // Queues the job, which must hold a lease. `on_finish` gets the whole reply, before the last delta is returned.
  Stream(EngineThread& engine, std::shared_ptr<Job> job, Reply reply, std::function<void(const Reply&)> on_finish,
         EngineThread::Place place = EngineThread::Place::new_one);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { cancel(); }

  // Includes every delta that next() has returned.
  Reply& reply() { return reply_; }
  bool is_finished() const { return unfinished_ == 0; }

  // Calls `on_delta` for each delta, and returns when all choices have ended. Once `is_cancelled` says so, the request
  // is cancelled, and the deltas that are left still come. It is asked at least every 20 ms, and after each delta.
  void read(const std::function<void(const Delta&)>& on_delta, const std::function<bool()>& is_cancelled = {});

  // For a caller that waits for other things too, such as its socket: call ask_for_more(), wait until the event that it
  // returns is set, and then call next() until that returns null.
  const WakeEvent& ask_for_more();

  // The delta lasts until the next call. Throws if the request has failed or has run out of memory.
  Delta* next();

  // Takes effect before the engine's next step. Each choice still ends with a delta.
  void cancel() noexcept;

  // For a caller that has passed each token on: a choice that ends before the others gives up its tokens and scores.
  void forget_tokens_of_ended_choices() { forgets_tokens_ = true; }

 private:
  void release_last_delta();

  EngineThread& engine_;  // may be gone once the job has let go of its lease
  std::shared_ptr<Job> job_;
  Reply reply_;
  std::function<void(const Reply&)> on_finish_;
  size_t unfinished_;          // choices
  std::vector<Delta> deltas_;  // taken from the job
  size_t returned_ = 0;        // of those
  bool forgets_tokens_ = false;
};

}  // namespace samovar
