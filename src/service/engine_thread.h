// Runs the engine on a thread of its own. Other threads leave it messages, and wait for a step only where it says so.
// A failed allocation ends the requests that it concerns, and never the thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "engine/cache_outline.h"
#include "engine/engine.h"
#include "runtime/pool/queue_limit.h"
#include "service/job.h"

namespace samovar {

// As of the last step. Totals leave out pre-encoding.
struct EngineStatus {
  EngineLoad load;
  StepCounts step_counts;  // these alone include pre-encoding
  size_t computed_tokens = 0;
  size_t cached_tokens = 0;
  size_t restored_tokens = 0;  // of those, from the disk
  size_t generated_tokens = 0;
  size_t longest_sequence = 0;
  double prompt_seconds = 0;
  double generation_seconds = 0;
  size_t pre_encoded_tokens = 0;
  size_t pending_pre_encodings = 0;
};

// A job that runs or waits. Of several choices or inputs, the progress is that of the first that has not ended.
struct JobStatus {
  size_t prompt_tokens = 0;
  std::optional<RequestId> request;  // once the engine has it
  RequestProgress progress;
};

enum class Pacing {
  free,       // the engine runs ahead of a slow reader, whose deltas wait. A server's clients are such readers.
  on_demand,  // it steps only while some reader waits for a delta, so a lone reader can stop it at any token
};

class EngineThread {
 public:
  // `capacity` counts the choices that run or wait. A job of inputs to pool counts as one.
  EngineThread(Engine engine, size_t capacity, Pacing pacing = Pacing::free);
  EngineThread(const EngineThread&) = delete;
  EngineThread& operator=(const EngineThread&) = delete;
  ~EngineThread();

  // Its requests must have been checked. Throws a 503 if the queue has no room for its tenant, unless the job is a
  // later part of an order, and takes over the place of the part before it.
  enum class Place { new_one, kept };
  void submit(std::shared_ptr<Job> job, Place place = Place::new_one);

  // Takes effect before the next step. Does nothing if the job has ended.
  void cancel(const std::shared_ptr<Job>& job) noexcept;

  // For Pacing::on_demand: a reader has asked its job for more.
  void wake();

  // Evaluates the tokens into the last turn's cache while there is nothing else to do.
  void pre_encode(const Request& last_turn, std::vector<TokenId> tokens);

  // These three wait for the step that is under way. What is erased is not pre-encoded any more.
  PageViews view(TenantId tenant);
  size_t cached_length(CacheOwner owner, std::span<const TokenId> tokens);
  void erase_text(CacheOwner owner, std::span<const TokenId> tokens);

  EngineStatus status() const;
  size_t pre_encodings_of(TenantId tenant) const;
  std::vector<JobStatus> jobs_of(TenantId tenant) const;

 private:
  // A job of which not all tasks have ended.
  struct Entry {
    std::shared_ptr<Job> job;
    size_t unfinished = 0;
    JobStatus status;  // as of the last step
    std::atomic<bool> is_cancelled = false;
  };
  using EntryPlace = std::list<Entry>::iterator;

  struct Mail {
    std::vector<EntryPlace> arrivals;
    std::vector<Request> pre_encodings;
    std::vector<std::packaged_task<void()>> errands;
    bool stop = false;
    bool may_step = true;

    bool empty() const { return arrivals.empty() && pre_encodings.empty() && errands.empty() && !stop; }
  };

  struct Running {
    EntryPlace entry;          // until the task's end has been recorded
    std::shared_ptr<Job> job;  // which the task posts to
    std::unique_ptr<Task> task;
  };

  void run();
  bool has_demand() const;
  Mail await_mail();
  void run_errand(std::function<void()> errand);
  void start(EntryPlace entry);
  void start(EntryPlace entry, std::unique_ptr<Task> task);
  void step();
  void count_ended(EntryPlace entry, size_t tasks);
  void take_turns_with_pre_encoding();
  void record(const std::vector<Outcome>& outcomes);
  void publish();

  const size_t capacity_;
  const Pacing pacing_;

  // Only the engine's thread touches these.
  Engine engine_;
  std::map<RequestId, Running> running_;
  std::deque<Request> pre_encodings_;
  std::optional<RequestId> pre_encoding_;  // the first of them, while the engine has it

  mutable std::mutex mutex_;
  std::condition_variable has_mail_;
  Mail mail_;
  EngineStatus status_;
  std::multiset<TenantId> pre_encoders_;  // of those that have left the mail
  std::list<Entry> entries_;              // oldest first

  std::thread thread_;
};

}  // namespace samovar
