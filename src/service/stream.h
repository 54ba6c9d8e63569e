// The caller's handle on a running request. It yields the request's events, called deltas, and adds them up to a Reply.
// Destroying a stream cancels the rest of its request. Only one thread at a time may use a stream.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "service/engine_thread.h"

namespace samovar {

// How often a caller that waits for the engine looks whether it has been cancelled.
constexpr std::chrono::milliseconds kCancellationPollInterval{20};

class Stream {
 public:
  // Queues the job, which must hold a lease. `on_finish` gets the whole reply, before the last delta is returned.
  Stream(EngineThread& engine, std::shared_ptr<Job> job, Reply reply, std::function<void(const Reply&)> on_finish,
         EngineThread::Admission admission = EngineThread::Admission::new_request);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { cancel(); }

  // Includes every delta that next() has returned.
  Reply& reply() { return reply_; }
  bool is_finished() const { return unfinished_ == 0; }

  // Calls `on_delta` for each delta, and returns when all choices have ended. `is_cancelled` is polled after each delta
  // and at least every 20 ms. Once it returns true the request is cancelled, and its remaining deltas are still
  // delivered.
  void read(const std::function<void(const Delta&)>& on_delta, const std::function<bool()>& is_cancelled = {});

  // The alternative to read(), for a caller that also waits for something else, such as a socket: call ask_for_more(),
  // wait until the returned event is set, and then call next() until it returns null.
  const WakeEvent& ask_for_more();

  // Never blocks. The delta is valid until the next call. Throws if the request has failed or has run out of memory.
  Delta* next();

  // Takes effect before the engine's next step, and releases the job's lease. Each choice still ends with a delta,
  // provided that the engine keeps running. So to read on from a model in a pool, hold a lease of your own.
  void cancel() noexcept;

  // Saves memory for a caller that streams each token: a choice that ends early then frees its tokens and logprobs.
  void forget_tokens_of_ended_choices() { forgets_tokens_ = true; }

 private:
  void release_last_delta();

  EngineThread& engine_;  // may be destroyed once the job has released its lease
  std::shared_ptr<Job> job_;
  Reply reply_;
  std::function<void(const Reply&)> on_finish_;
  size_t unfinished_;          // choices that have not ended
  std::vector<Delta> deltas_;  // the batch last taken from the job
  size_t returned_ = 0;        // how many of them next() has returned
  bool forgets_tokens_ = false;
};

}  // namespace samovar
