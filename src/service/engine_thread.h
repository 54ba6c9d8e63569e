// Runs the engine on a thread of its own. Other threads leave work in its inbox, and a method waits for the engine's
// step only where its comment says so. A failed allocation ends the requests that it affects, never the thread.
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
#include "service/text_prompt.h"

namespace samovar {

// The engine's load and totals as of its last step. The totals leave out pre-encoding.
struct EngineStatus {
  EngineLoad load;
  StepCounts step_counts;  // unlike the totals below, these include pre-encoding
  size_t computed_tokens = 0;
  size_t cached_tokens = 0;
  size_t restored_tokens = 0;  // the cached tokens that came from the disk
  size_t generated_tokens = 0;
  size_t encoded_pictures = 0;  // those that went through the tower, also for pre-encoding
  size_t longest_sequence = 0;
  double prompt_seconds = 0;
  double generation_seconds = 0;
  size_t pre_encoded_tokens = 0;
  size_t pending_pre_encodings = 0;
};

// A job that is running or waiting. With several tasks, the progress is that of the first one that has not ended.
struct JobStatus {
  size_t prompt_tokens = 0;
  std::optional<RequestId> request;  // once the engine has it
  RequestProgress progress;
};

// Whether the readers of streams apply backpressure to the engine.
enum class Pacing {
  free,       // the engine runs ahead of a slow reader, whose deltas are queued; for a server
  on_demand,  // the engine steps only while a reader waits for a delta, so a sole reader can stop it at any token
};

class EngineThread {
 public:
  enum class Admission { new_request, continuation };

  // `capacity` limits the queue. It counts each choice that is running or waiting, and each embedding job as one.
  EngineThread(Engine engine, size_t capacity, Pacing pacing = Pacing::free);
  EngineThread(const EngineThread&) = delete;
  EngineThread& operator=(const EngineThread&) = delete;
  ~EngineThread();

  // The job's requests must have passed Model::check(). Throws a `busy` RequestError if the queue has no room for the
  // job's tenant. A `continuation` is a later batch of a request that has been admitted, and is never refused.
  void submit(std::shared_ptr<Job> job, Admission admission = Admission::new_request);

  // Takes effect before the next step. Does nothing if the job has ended.
  void cancel(const std::shared_ptr<Job>& job) noexcept;

  // For Pacing::on_demand: call this when Job::ask_for_more() returns true.
  void wake();

  // Queues a prefill of `prompt` into the cache that `last_turn` used. It runs only while there is no other work.
  void pre_encode(const Request& last_turn, TextPrompt prompt);

  // These three wait for the current step to end. erase_sequence() also drops queued pre-encodings of the erased text.
  PageViews view(TenantId tenant);
  size_t cached_length(CacheOwner owner, TextView text);
  void erase_sequence(CacheOwner owner, TextView text);

  EngineStatus status() const;
  size_t pre_encodings_of(TenantId tenant) const;
  std::vector<JobStatus> jobs_of(TenantId tenant) const;

 private:
  // A job with at least one task that has not ended.
  struct Entry {
    std::shared_ptr<Job> job;
    size_t unfinished = 0;
    JobStatus status;  // as of the last step
    std::atomic<bool> is_cancelled = false;
  };
  using EntryIterator = std::list<Entry>::iterator;

  // What other threads have left for the engine thread since its last step.
  struct Inbox {
    std::vector<EntryIterator> arrivals;
    std::vector<Request> pre_encodings;
    std::vector<std::packaged_task<void()>> calls;
    bool stop = false;
    bool may_step = true;  // has_demand(), when the engine thread took the inbox

    bool empty() const { return arrivals.empty() && pre_encodings.empty() && calls.empty() && !stop; }
  };

  struct Running {
    EntryIterator entry;       // valid until the task's outcome has been recorded
    std::shared_ptr<Job> job;  // keeps alive the job that the task posts to
    std::unique_ptr<Task> task;
  };

  void run();
  bool has_demand() const;
  Inbox wait_for_work();
  void call_on_engine_thread(std::function<void()> call);
  void start_job(EntryIterator entry);
  void start_task(EntryIterator entry, std::unique_ptr<Task> task);
  void step();
  void count_ended(EntryIterator entry, size_t tasks);
  void start_next_pre_encoding();
  void record_outcomes(const std::vector<Outcome>& outcomes);
  void publish_status();

  const size_t capacity_;
  const Pacing pacing_;

  // Only the engine thread touches these.
  Engine engine_;
  std::map<RequestId, Running> running_;
  std::deque<Request> pre_encodings_;
  std::optional<RequestId> active_pre_encoding_;  // the front of pre_encodings_, while the engine runs it

  // The mutex guards the members of this group.
  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  Inbox inbox_;
  EngineStatus status_;
  std::multiset<TenantId> pre_encoding_tenants_;  // one for each of pre_encodings_, for other threads to count
  std::list<Entry> entries_;                      // oldest first

  std::thread thread_;
};

}  // namespace samovar
