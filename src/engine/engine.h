// The inference loop: serves many requests on one back end by continuous batching. Each step admits or preempts
// requests, has the scheduler build one batch of decode tokens and prefill chunks, evaluates it, and samples.
//
// A request's tokens never depend on what else is in the batch. Only one thread at a time may use an engine.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "base/platform.h"
#include "engine/disk/disk_tier.h"
#include "engine/drafts/speculation.h"
#include "engine/media/media_tier.h"
#include "engine/request.h"
#include "engine/sampling/logit_row.h"
#include "engine/sampling/mask_workers.h"
#include "engine/sampling/sampling_throttle.h"
#include "engine/scheduler.h"
#include "plan/backend.h"

namespace samovar {

struct EngineOptions {
  SchedulerOptions scheduling;
  SpeculationOptions speculation;
  size_t vocabulary_size = 0;
  size_t page_bytes = 1;  // the host memory that one full-attention page takes

  size_t media_bytes = 0;  // for the rows of pictures

  // Chunked prefill: the target duration of a step that prefills, while other requests decode and while none does.
  // Decoding requests wait for the step to end, and so does a cancellation.
  double prefill_seconds_with_decode = 0.1;
  double prefill_seconds_alone = 2;

  // With several tenants, each may sample for as long as the model's step took, and for at least this long.
  double min_sampling_seconds = 0.001;

  std::function<uint64_t()> free_memory = available_memory;

  // Pipeline parallelism cuts a step into this many micro-batches. Unless steps must be short, the prefill budget has
  // tokens for each of them.
  size_t micro_batches = 1;
};

// Totals over all steps that evaluated at least one token.
struct StepCounts {
  size_t steps = 0;
  size_t sequences = 0;  // summed over the steps
  size_t drafts = 0;
  size_t drafted_tokens = 0;
  std::vector<size_t> accepted_tokens;  // [position in the draft]: how often the token there was accepted
};

// The progress of a request that has not ended.
struct RequestProgress {
  PromptProgress prompt;
  size_t generated_tokens = 0;
  size_t max_tokens = 0;
};

struct EngineLoad {
  size_t running = 0;
  size_t waiting = 0;
  size_t preemptions = 0;  // since the engine started
  size_t pages = 0;
  size_t busy_pages = 0;              // held by requests
  size_t idle_pages = 0;              // held only by the prefix cache
  size_t pending_disk_sequences = 0;  // sequences that are not yet wholly in the disk cache's write queue
  bool has_broken_down = false;       // the back end or an allocation has failed; every request ends with that error
};

class Engine {
 public:
  Engine(std::unique_ptr<Backend> backend, EngineOptions options, Drafters drafters = {},
         std::unique_ptr<MediaEncoder> encoder = {});
  Engine(Engine&&) = default;
  Engine& operator=(Engine&&) = delete;

  // Throws if the request cannot be served, and then leaves no trace of it. An accepted request always ends with an
  // Outcome from step().
  RequestId submit(Request request);

  // The request's evaluated tokens stay in the prefix cache. Does nothing if the request has ended.
  void cancel(RequestId request);

  // Runs one step, and returns the requests that have ended since the last call. May be called again after it has
  // thrown std::bad_alloc.
  std::vector<Outcome> step();
  bool is_idle() const { return requests_.empty() && outcomes_.empty(); }

  // Runs one request to its end on an idle engine. Throws if the request fails.
  Outcome run(Request request);

  // Returns idle pages of the prefix cache to the system if that is short of memory. Steps call this about once a
  // second. Returns whether it has discarded any.
  bool trim_cache_if_memory_is_low();

  // While the engine is idle, its owner should sleep for idle_interval() and then call do_idle_work(), repeatedly.
  // do_idle_work() queues the remaining disk writes, or trims the cache if there are none.
  std::chrono::milliseconds idle_interval(std::chrono::milliseconds longest) const {
    return disk_->backlog() > 0 && !fatal_error_ ? std::chrono::milliseconds(5) : longest;
  }
  void do_idle_work();

  // Removes a sequence from the prefix cache, except for the pages that other sequences need.
  void erase_sequence(CacheOwner owner, TextView text);

  // The length of the longest prefix of `text` that has pages in memory. Does not affect the eviction order.
  size_t cached_length(CacheOwner owner, TextView text) const;

  std::optional<RequestProgress> progress(RequestId request) const;
  const StepCounts& step_counts() const { return step_counts_; }
  EngineLoad load() const;
  const BackendLimits& limits() const { return options_.scheduling.limits; }
  Scheduler& scheduler() { return *scheduler_; }

 private:
  using Clock = std::chrono::steady_clock;

  // The engine's state for a request, from submit() until it ends. The scheduler has its tokens and pages.
  struct ActiveRequest {
    Request request;
    Sampler sampler;
    std::vector<std::unique_ptr<DraftSession>> draft_sessions;  // one for each drafter, in their order
    Outcome outcome;
    Clock::time_point phase_start = Clock::now();  // the start of prefill (including the queue), and later of decode
    bool prefill_done = false;
    std::optional<PromptProgress> progress;  // set once the request has been admitted
    std::optional<TokenId> sampled;          // the token that is sampled but not yet appended in the scheduler
    std::future<bool> mask;                  // Request::prepare_mask, running for the token after the sampled one
    double resume_at = 0;                    // from SamplingThrottle::charge()
    bool is_held = false;                    // skips steps, because its mask is late or its tenant is throttled
    size_t drafter = 0;                      // the index of the drafter that made its latest draft
  };

  // A failure that the engine cannot recover from.
  struct FatalError {
    std::string message;
    bool lacked_memory = false;
  };

  template <class Work>
  void guard_engine(const Work& work);
  template <class Work>
  bool guard_request(ActiveRequest& active, const Work& work);
  void set_fatal_error(FatalError error);
  void fail_all_requests();
  void evaluate_step();
  void wait_for_blocked_requests();
  bool has_several_tenants() const;
  std::vector<RequestId> throttled_prefills() const;
  size_t prefill_budget() const;
  void preempt_and_admit();
  void supply_media();
  void shift_context(ActiveRequest& active);
  std::vector<DraftRequest> draft_requests(std::span<ActiveRequest* const> decoding, size_t room);
  void propose_drafts();
  void report_to_drafters(DecodeStep step, std::span<const DraftCounts> counts);
  void show_tokens_to_drafters(ActiveRequest& active);
  void report_progress(ActiveRequest& active);
  bool needs_only_top_logits(const Scheduler::Step& step) const;
  std::vector<DraftCounts> process_outputs(std::span<const Scheduler::Output> outputs, const Logits& logits,
                                           Clock::time_point deadline);
  bool is_out_of_context(const ActiveRequest& active) const;
  void finish_prefill(ActiveRequest& active);
  std::optional<Ending> process_logits(ActiveRequest& active, const Scheduler::Output& output,
                                       const Logits& step_logits, size_t row);
  std::optional<Ending> sample_token(ActiveRequest& active, std::span<const float> logits);
  std::optional<Ending> ending_after_token(ActiveRequest& active) const;
  void append_token(ActiveRequest& active, Clock::time_point deadline);
  void append_tokens(Clock::time_point deadline);
  void finish(ActiveRequest& active, Ending ending);

  std::unique_ptr<Backend> backend_;
  EngineOptions options_;
  std::unique_ptr<Scheduler> scheduler_;  // on the heap, like disk_, so that references to it survive a move
  PageMover mover_;
  std::unique_ptr<DiskTier> disk_;
  std::unique_ptr<MediaTier> media_;
  Drafters drafters_;  // declared before requests_, so that the drafters outlive their sessions
  std::unique_ptr<MaskWorkers> mask_workers_ = std::make_unique<MaskWorkers>();
  SamplingThrottle sampling_throttle_;
  LogitRow logit_row_{options_.vocabulary_size};
  std::map<RequestId, ActiveRequest> requests_;
  std::vector<Outcome> outcomes_;
  std::optional<FatalError> fatal_error_;
  size_t request_count_ = 0;
  StepCounts step_counts_;
  std::optional<double> seconds_per_token_;  // measured in the last step that had a sizeable prefill
  Clock::time_point memory_checked_ = Clock::now();
};

}  // namespace samovar
