// Runs the engine on a thread of its own. Other threads leave it messages, and never wait for a step.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/engine.h"
#include "server/service/job.h"

namespace samovar::server {

// As of the last step. Totals leave out pre-encoding.
struct EngineStatus {
  EngineLoad load;
  size_t steps = 0;
  size_t computed_tokens = 0;
  size_t cached_tokens = 0;
  size_t generated_tokens = 0;
  size_t longest_sequence = 0;
  double prompt_seconds = 0;
  double generation_seconds = 0;
  size_t pre_encoded_tokens = 0;
  size_t pending_pre_encodings = 0;
};

class EngineThread {
 public:
  // `capacity` counts the choices that run or wait. A job of inputs to pool counts as one.
  EngineThread(Engine engine, size_t capacity);
  EngineThread(const EngineThread&) = delete;
  EngineThread& operator=(const EngineThread&) = delete;
  ~EngineThread();

  // Its requests must have been checked. Throws a 503 if the queue is full.
  void submit(std::shared_ptr<Job> job);

  // Takes effect before the next step. Does nothing if the job has ended.
  void cancel(std::shared_ptr<Job> job);

  // Evaluates the tokens into the cache while there is nothing else to do.
  void pre_encode(CacheOwner owner, std::vector<TokenId> tokens);

  EngineStatus status() const;
  std::vector<std::shared_ptr<const Job>> jobs_of(TenantId tenant) const;

 private:
  struct Mail {
    std::vector<std::shared_ptr<Job>> arrivals;
    std::vector<std::shared_ptr<Job>> cancellations;
    std::vector<Request> pre_encodings;
    bool stop = false;

    bool empty() const { return arrivals.empty() && cancellations.empty() && pre_encodings.empty() && !stop; }
  };

  struct Running {
    std::shared_ptr<Job> job;
    Task* task;
  };

  void run();
  Mail await_mail();
  void start(const std::shared_ptr<Job>& job);
  void take_turns_with_pre_encoding();
  void record(const std::vector<Outcome>& outcomes);

  const size_t capacity_;

  // Only the engine's thread touches these.
  Engine engine_;
  std::map<RequestId, Running> running_;
  std::deque<Request> pre_encodings_;
  std::optional<RequestId> pre_encoding_;  // the first of them, while the engine has it

  mutable std::mutex mutex_;
  std::condition_variable has_mail_;
  Mail mail_;
  EngineStatus status_;
  std::vector<std::shared_ptr<const Job>> unfinished_;  // a job is here once for each task

  std::thread thread_;
};

}  // namespace samovar::server
