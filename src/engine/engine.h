// Serves requests on one back end. Its loop is: admit, schedule, evaluate, sample. One thread at a time may use it.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "base/platform.h"
#include "engine/disk/disk_tier.h"
#include "engine/drafts/speculation.h"
#include "engine/request.h"
#include "engine/sampling/mask_workers.h"
#include "engine/sampling/sampling_shares.h"
#include "engine/scheduler.h"
#include "plan/backend.h"

namespace samovar {

struct EngineOptions {
  SchedulerOptions scheduling;
  SpeculationOptions speculation;
  size_t vocabulary_size = 0;
  size_t page_bytes = 1;  // in the host's memory
  // How long a step with prompts in it should take. Replies that are under way wait for it, and so does a cancellation.
  double seconds_beside_decode = 0.1;
  double seconds_alone = 2;
  // Beside other tenants, one may sample for as long as the model's step takes, or for this long if that is more.
  double seconds_of_sampling = 0.001;
  std::function<uint64_t()> free_memory = available_memory;
  size_t prefill_chunks =
      1;  // that the back end would keep in flight. While nobody waits, a step has tokens for them all.
};

// Of all steps so far that evaluated something.
struct StepCounts {
  size_t steps = 0;
  size_t sequences = 0;  // summed over the steps
  size_t drafts = 0;
  size_t drafted_tokens = 0;
  std::vector<size_t> accepted_tokens;  // for each position in a draft
};

// How far a request that has not ended has come.
struct RequestProgress {
  PromptProgress prompt;
  size_t generated_tokens = 0;
  size_t max_tokens = 0;
};

struct EngineLoad {
  size_t running = 0;
  size_t waiting = 0;
  size_t preemptions = 0;  // so far
  size_t pages = 0;
  size_t busy_pages = 0;         // held by requests
  size_t idle_pages = 0;         // kept for reuse
  size_t unsent_texts = 0;       // of which the disk cache has yet to be given something
  bool has_broken_down = false;  // its back end or its own memory has failed, and every request ends with that error
};

class Engine {
 public:
  Engine(std::unique_ptr<Backend> backend, EngineOptions options, Drafters drafters = {});
  Engine(Engine&&) = default;
  Engine& operator=(Engine&&) = delete;

  // Throws if the request cannot be served. Once accepted, it can only end with an outcome.
  RequestId submit(Request request);

  // What has been evaluated stays cached. Does nothing if the request has ended.
  void cancel(RequestId request);

  // Runs one step. Returns the requests that have ended since the last. After std::bad_alloc it may be called again.
  std::vector<Outcome> step();
  bool is_idle() const { return jobs_.empty() && outcomes_.empty(); }

  // Serves a request on an idle engine, to its end or until `cancelled` says so. Throws if it fails.
  Outcome run(Request request, const std::function<bool()>& cancelled = {});

  // Gives idle pages back if the system is short of memory. Steps call this about once a second.
  void relieve_memory();

  // While it is idle, call tend() after each rest. That sends the disk what is left, or else relieves memory.
  std::chrono::milliseconds next_rest(std::chrono::milliseconds longest) const {
    return disk_->backlog() > 0 && !breakdown_ ? std::chrono::milliseconds(5) : longest;
  }
  void tend();

  // Takes a text out of memory, as far as no other text needs it.
  void erase_text(CacheOwner owner, std::span<const TokenId> tokens);

  // How many of the first tokens the memory has pages for. Asking does not count as a use of them.
  size_t cached_length(CacheOwner owner, std::span<const TokenId> tokens) const;

  std::optional<RequestProgress> progress(RequestId request) const;
  const StepCounts& step_counts() const { return step_counts_; }
  EngineLoad load() const;
  const BackendLimits& limits() const { return options_.scheduling.limits; }
  Scheduler& scheduler() { return *scheduler_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Job {
    Request request;
    Sampler sampler;
    std::vector<std::unique_ptr<Drafter::Session>> draft_sessions;  // one for each drafter, in their order
    Outcome outcome;
    Clock::time_point since = Clock::now();  // the start of the prompt, and then of generation
    bool prompt_done = false;
    std::optional<PromptProgress> progress;  // once it has been admitted
    std::optional<TokenId> chosen;           // and not yet given to the scheduler
    std::future<bool> mask;                  // for the token after that one, from Request::prepare_mask
    double due_at = 0;                       // from SamplingShares
    bool is_held = false;                    // the mask has missed a step, or the job is not due
  };

  struct Breakdown {
    std::string error;
    bool lacked_memory = false;
  };

  template <class Work>
  void keep_books(const Work& work);
  template <class Work>
  bool run_for(Job& job, const Work& work);
  void break_down(Breakdown breakdown);
  void fail_all_jobs();
  void evaluate_step();
  void await_others();
  bool has_several_tenants() const;
  std::vector<RequestId> resting_prompts() const;
  size_t prefill_budget() const;
  void choose_who_runs();
  void shift_context(Job& job);
  void propose_drafts();
  void show_tokens_to_drafters(Job& job);
  void report_progress(Job& job);
  size_t take_outputs(std::span<const Scheduler::Output> outputs, const Logits& logits, Clock::time_point deadline);
  bool is_out_of_context(const Job& job) const;
  void end_prompt(Job& job);
  std::optional<Ending> take_logits(Job& job, const Scheduler::Output& output, std::span<const float> logits);
  std::optional<Ending> choose_token(Job& job, std::span<const float> logits);
  std::optional<Ending> ending_after_token(Job& job) const;
  void append_token(Job& job, Clock::time_point deadline);
  void append_tokens(Clock::time_point deadline);
  void end(Job& job, Ending ending);

  std::unique_ptr<Backend> backend_;
  EngineOptions options_;
  std::unique_ptr<Scheduler> scheduler_;  // these refer to each other, and stay in place when the engine is moved
  PageMover mover_;
  std::unique_ptr<DiskTier> disk_;
  Drafters drafters_;  // declared before jobs_, so that the drafters outlive their sessions
  std::unique_ptr<MaskWorkers> mask_workers_ = std::make_unique<MaskWorkers>();
  SamplingShares sampling_shares_;
  std::map<RequestId, Job> jobs_;
  std::vector<Outcome> outcomes_;
  std::optional<Breakdown> breakdown_;
  size_t request_count_ = 0;
  StepCounts step_counts_;
  std::optional<double> seconds_per_token_;  // in the last step that was mostly prompt
  Clock::time_point memory_checked_ = Clock::now();
};

}  // namespace samovar
