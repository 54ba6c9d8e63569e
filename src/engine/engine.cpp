#include "engine/engine.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/sizes.h"

namespace samovar {
namespace {

constexpr size_t kFewestPromptTokens = 24;  // below this, a step's time goes to reading the weights anyway
constexpr size_t kFirstPromptTokens = 96;   // before any step has been timed
constexpr uint64_t kMemoryToLeave = 256 * kMiB;
constexpr std::string_view kOutOfMemory = "Out of memory.";  // so short that a string holds it without allocating

// How long a step waits for masks. A request whose mask is later sits out the next step, and loses its draft.
constexpr std::chrono::milliseconds kMaskWaitAlone{20};
constexpr std::chrono::milliseconds kShortestMaskWait{1};
constexpr int kStepsPerMaskWait = 4;  // beside others, it adds a quarter to a step at most

RequestId first_choice_of(RequestId id, const Request& request) {
  return id_at<RequestId>(index_of(id) - request.choice);
}

template <class Duration>
double seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace

Engine::Engine(std::unique_ptr<Backend> backend, EngineOptions options, Drafters drafters)
    : backend_(std::move(backend)),
      options_(std::move(options)),
      scheduler_(std::make_unique<Scheduler>(options_.scheduling)),
      mover_(*backend_, *scheduler_),
      disk_(std::make_unique<DiskTier>(*scheduler_, mover_)),
      drafters_(std::move(drafters)) {}

// A failure may come in the middle of any bookkeeping, so the scheduler and the cache are not used after it.
template <class Work>
void Engine::keep_books(const Work& work) {
  try {
    if (!breakdown_) work();
  } catch (const BackendFailure& failure) {
    break_down({failure.what()});
  } catch (const std::bad_alloc&) {
    break_down({std::string(kOutOfMemory), true});
  }
}

// For work that touches only the job, so that a lack of memory ends that job alone. The work may return an ending.
// Returns false if the job has ended.
template <class Work>
bool Engine::run_for(Job& job, const Work& work) {
  std::optional<Ending> ending = Ending::failed;
  try {
    ending = work();
  } catch (const std::bad_alloc&) {
    job.outcome.error = kOutOfMemory;
    job.outcome.lacked_memory = true;
  }
  if (ending) end(job, *ending);
  return !ending;
}

void Engine::break_down(Breakdown breakdown) {
  breakdown_ = std::move(breakdown);
  disk_->abandon();
  log_line(LogLevel::error, breakdown_->error);
}

void Engine::fail_all_jobs() {
  for (auto job = jobs_.begin(); job != jobs_.end(); job = jobs_.erase(job)) {
    Outcome& outcome = job->second.outcome;
    outcome.ending = Ending::failed;
    outcome.error = breakdown_.value().error;
    outcome.lacked_memory = breakdown_.value().lacked_memory;
    outcomes_.push_back(std::move(outcome));
  }
}

RequestId Engine::submit(Request request) {
  check_request(request, options_.scheduling.limits.context, options_.vocabulary_size);
  if (!options_.scheduling.is_causal && request.max_tokens > 0) fail("An encoder cannot generate text.");
  const auto id = id_at<RequestId>(request_count_++);
  const size_t size = request.prompt.size();
  Sampler sampler(request.sampling, request.prompt, request.choice);
  std::vector<std::unique_ptr<Drafter::Session>> sessions;
  sessions.reserve(drafters_.size());
  for (const auto& drafter : drafters_) sessions.push_back(drafter->start_session(request.owner, size));
  Scheduler::Prompt prompt{.tokens = std::move(request.prompt),
                           .first_output = std::min(request.logits_from, size - 1),
                           .owner = request.owner,
                           .reuses_cache = request.reuses_cache,
                           .leaves_snapshots = request.leaves_snapshots,
                           .boundaries = request.boundaries,
                           .second_segment = request.second_segment,
                           .shift_keeping = request.shift_keeping};
  const auto first_choice = jobs_.find(first_choice_of(id, request));
  if (first_choice != jobs_.end() && first_choice->second.request.logits_from != SIZE_MAX)
    prompt.starts_after = first_choice->first;

  // Of the two allocations that may fail, neither leaves half a request behind.
  std::map<RequestId, Job> job;
  job.emplace(id,
              Job{std::move(request), std::move(sampler), std::move(sessions), {.request = id, .prompt_tokens = size}});
  if (!breakdown_) scheduler_->add(id, std::move(prompt));
  jobs_.merge(job);
  return id;
}

void Engine::cancel(RequestId request) {
  const auto job = jobs_.find(request);
  if (job != jobs_.end()) keep_books([&] { end(job->second, Ending::cancelled); });
}

size_t Engine::prefill_budget() const {
  const bool is_awaited = scheduler_->anyone_decoding() || disk_->is_restoring() ||
                          std::ranges::any_of(jobs_, [](const auto& job) { return job.second.request.gives_way; });
  const size_t fewest = kFewestPromptTokens * (is_awaited ? 1 : options_.prefill_chunks);
  if (!seconds_per_token_) return is_awaited ? fewest : std::max(kFirstPromptTokens, fewest);
  const double time = is_awaited ? options_.seconds_beside_decode : options_.seconds_alone;
  const double tokens = std::min(time / *seconds_per_token_, static_cast<double>(options_.scheduling.limits.rows));
  return std::max(static_cast<size_t>(tokens), fewest);
}

// With more requests, a step is bound more by arithmetic, and a guess costs nearly as much as any other token.
void Engine::propose_drafts() {
  const SpeculationOptions& speculation = options_.speculation;
  const auto count = static_cast<double>(scheduler_->running_count());
  const double min_acceptance = count / (count + 1 / speculation.token_cost - 1);
  for (auto& [id, job] : jobs_) {
    if (!job.prompt_done || !scheduler_->is_decoding(id)) continue;
    const std::span<const TokenId> tokens = scheduler_->tokens(id);
    const size_t left_in_reply = job.request.max_tokens - job.outcome.generated_tokens - 1;
    const size_t left_in_page = std::min(round_up(tokens.size(), kPageTokens), limits().context) - tokens.size();
    const DraftInput input{.tokens = tokens,
                           .max_tokens = std::min({speculation.most_tokens, left_in_reply, left_in_page}),
                           .min_acceptance = min_acceptance,
                           .is_alone = jobs_.size() == 1};
    for (const auto& session : job.draft_sessions) {
      const std::vector<TokenId> draft = session->draft(input);
      if (draft.empty()) continue;
      scheduler_->propose(id, draft);
      break;
    }
  }
}

void Engine::show_tokens_to_drafters(Job& job) {
  for (const auto& session : job.draft_sessions) session->observe(scheduler_->tokens(job.outcome.request));
}

// Returns how many guesses were right.
size_t Engine::take_outputs(std::span<const Scheduler::Output> outputs, const Logits& logits,
                            Clock::time_point deadline) {
  for (const Scheduler::Output& output : outputs) {
    if (output.is_drafted) ++jobs_.at(output.request).outcome.drafted_tokens;
  }
  size_t accepted = 0;
  size_t drafted = 0;  // rows of the current draft, which follow the row of its sequence's last token
  for (size_t row = 0; row < outputs.size(); ++row) {
    drafted = outputs[row].is_drafted ? drafted + 1 : 0;
    if (drafted == 1) ++step_counts_.drafts;
    if (drafted > 0) ++step_counts_.drafted_tokens;
    if (drafted > step_counts_.accepted_tokens.size()) step_counts_.accepted_tokens.push_back(0);
    const Scheduler::Output& output = outputs[row];
    const auto stands = [&] { return jobs_.contains(output.request) && scheduler_->stands(output); };
    if (drafted > 0 && stands()) append_token(jobs_.at(output.request), deadline);
    if (!stands()) continue;
    Job& job = jobs_.at(output.request);
    if (drafted > 0) {
      ++job.outcome.accepted_tokens;
      ++step_counts_.accepted_tokens[drafted - 1];
      ++accepted;
    }
    run_for(job, [&] {
      const auto start = Clock::now();
      const std::optional<Ending> ending = take_logits(job, output, logits[row]);
      job.due_at = sampling_shares_.charge(job.request.owner.tenant, seconds(Clock::now() - start));
      return ending;
    });
  }
  append_tokens(deadline);
  return accepted;
}

// What has just left the running requests goes to the disk before others can take its pages.
void Engine::choose_who_runs() {
  for (const RequestId id : scheduler_->make_room()) disk_->leave(id, scheduler_->tokens(id));
  const std::vector<RequestId> full = scheduler_->due_shifts();
  for (const RequestId id : full) disk_->leave(id, scheduler_->tokens(id));
  disk_->write();
  for (const RequestId id : full) shift_context(jobs_.at(id));
  const std::vector<RequestId> admitted = scheduler_->admit();
  for (const RequestId id : admitted) {
    if (!scheduler_->is_shifted(id)) disk_->enter(id, jobs_.at(id).request);
  }
  for (const DiskReader::Result& result : disk_->restore()) {
    Job& job = jobs_.at(result.request);
    if (!job.prompt_done) job.outcome.restored_prompt_tokens += result.restored_tokens;
  }
  for (const RequestId id : admitted) report_progress(jobs_.at(id));
}

void Engine::shift_context(Job& job) {
  const RequestId id = job.outcome.request;
  log_info("The context is full; {} of its oldest tokens were dropped.", scheduler_->shift(id));
  show_tokens_to_drafters(job);
}

void Engine::report_progress(Job& job) {
  if (job.prompt_done) return;
  const RequestId id = job.outcome.request;
  job.progress = {scheduler_->evaluated_count(id), scheduler_->computed_count(id), job.outcome.restored_prompt_tokens};
  run_for(job, [&] {
    if (job.request.on_prompt_progress) job.request.on_prompt_progress(*job.progress);
    return std::nullopt;
  });
}

std::vector<Outcome> Engine::step() {
  if (!jobs_.empty()) keep_books([this] { evaluate_step(); });
  if (breakdown_) fail_all_jobs();
  return std::exchange(outcomes_, {});
}

void Engine::tend() {
  keep_books([this] {
    if (disk_->backlog() == 0) return relieve_memory();
    disk_->write();
  });
}

// After a step that had nothing to evaluate.
void Engine::await_others() {
  const Job* next = nullptr;
  for (const auto& [id, job] : jobs_) {
    if (!sampling_shares_.is_due(job.due_at) && (next == nullptr || job.due_at < next->due_at)) next = &job;
  }
  if (next != nullptr) return sampling_shares_.skip_to(next->due_at);
  const auto awaits_mask = [](const auto& job) { return job.second.is_held && job.second.mask.valid(); };
  if (const auto held = std::ranges::find_if(jobs_, awaits_mask); held != jobs_.end()) {
    held->second.mask.wait_for(kShortestMaskWait);
  } else {
    disk_->await_restores();
  }
}

bool Engine::has_several_tenants() const {
  const auto tenant_of = [](const auto& job) { return job.second.request.owner.tenant; };
  return std::ranges::adjacent_find(jobs_, std::not_equal_to(), tenant_of) != jobs_.end();
}

// Those that have taken too long to score their tokens.
std::vector<RequestId> Engine::resting_prompts() const {
  std::vector<RequestId> resting;
  for (const auto& [id, job] : jobs_) {
    if (!job.prompt_done && !sampling_shares_.is_due(job.due_at)) resting.push_back(id);
  }
  return resting;
}

void Engine::evaluate_step() {
  append_tokens({});
  const bool generates_alone = jobs_.size() == 1 && jobs_.begin()->second.prompt_done;
  choose_who_runs();
  propose_drafts();
  const Scheduler::Step& step = scheduler_->schedule(prefill_budget(), resting_prompts());
  const auto start = Clock::now();
  const Logits logits = mover_.evaluate(step);
  const auto now = Clock::now();
  scheduler_->commit();
  mover_.discard(scheduler_->tree().take_surplus());
  if (step.runs.empty()) {
    await_others();
  } else {
    ++step_counts_.steps;
    step_counts_.sequences += step.runs.size();
  }
  if (step.prefill_token_count >= kFewestPromptTokens) {
    seconds_per_token_ = std::max(seconds(now - start) / static_cast<double>(step.token_count), 1e-9);
  }
  if (now - memory_checked_ > std::chrono::seconds(1)) relieve_memory();

  for (auto next = jobs_.begin(); next != jobs_.end();) {
    Job& job = (next++)->second;
    if (job.progress) report_progress(job);
  }
  const Clock::duration mask_wait =
      jobs_.size() == 1 ? kMaskWaitAlone
                        : std::max<Clock::duration>(kShortestMaskWait, (now - start) / kStepsPerMaskWait);
  sampling_shares_.begin_step(std::max(seconds(now - start), options_.seconds_of_sampling), has_several_tenants());
  const size_t accepted = take_outputs(step.outputs, logits, Clock::now() + mask_wait);
  if (generates_alone && step.token_count > 0 && step.prefill_token_count == 0) {
    for (const auto& drafter : drafters_) drafter->record_step({seconds(now - start), step.token_count - 1, accepted});
  }
}

std::optional<Ending> Engine::take_logits(Job& job, const Scheduler::Output& output, std::span<const float> logits) {
  if (!all_finite(logits)) {
    job.outcome.error = fmt::format(
        "The model's output after token {} is not a number. Its weights may be damaged, or its keys and values too "
        "large for the cache type; try -ctk bf16 -ctv bf16.",
        output.slot + 1);
    return Ending::failed;
  }
  if (job.request.on_logits) job.request.on_logits(output.slot, logits);
  if (!output.is_last) return {};
  end_prompt(job);
  if (job.request.max_tokens == 0) return Ending::max_tokens;
  if (is_out_of_context(job)) return Ending::context_full;
  return choose_token(job, logits);
}

// The reply's last token is never evaluated, but it counts: clients compare the sum of both counts with the context.
bool Engine::is_out_of_context(const Job& job) const {
  return !job.request.shift_keeping && job.outcome.prompt_tokens + job.outcome.generated_tokens >= limits().context;
}

void Engine::end_prompt(Job& job) {
  if (std::exchange(job.prompt_done, true)) return;
  const auto now = Clock::now();
  Outcome& outcome = job.outcome;
  outcome.prompt_seconds = seconds(now - std::exchange(job.since, now));
  outcome.computed_prompt_tokens = std::min(scheduler_->computed_count(outcome.request), outcome.prompt_tokens);
  outcome.restored_prompt_tokens =
      std::min(outcome.restored_prompt_tokens, outcome.prompt_tokens - outcome.computed_prompt_tokens);
}

std::optional<Ending> Engine::choose_token(Job& job, std::span<const float> logits) {
  const Request& request = job.request;
  const RequestId id = job.outcome.request;
  job.chosen = job.sampler.choose_among(logits, request.allowed_tokens ? request.allowed_tokens() : nullptr);
  if (!job.chosen) return Ending::no_token_allowed;
  const TokenId token = *job.chosen;
  ++job.outcome.generated_tokens;
  if (std::ranges::count(request.stop_tokens, token) > 0) return Ending::stopped;
  if (request.on_token && !request.on_token(token)) return Ending::stopped;
  if (request.prepare_mask)
    job.mask = mask_workers_->run({request.owner.tenant, first_choice_of(id, request), id}, request.prepare_mask);
  return {};
}

// A grammar that is complete ends the reply before any limit does.
std::optional<Ending> Engine::ending_after_token(Job& job) const {
  try {
    if (job.mask.valid() && !job.mask.get()) return Ending::stopped;
  } catch (const Error& error) {
    job.outcome.error = error.what();
    return Ending::no_token_allowed;
  }
  if (job.outcome.generated_tokens == job.request.max_tokens) return Ending::max_tokens;
  if (is_out_of_context(job)) return Ending::context_full;
  return {};
}

// Goes on from the chosen token, or holds the job if it is not due or its mask is not there by the deadline. No mask is
// waited for twice.
void Engine::append_token(Job& job, Clock::time_point deadline) {
  if (!job.chosen) return;
  const RequestId id = job.outcome.request;
  const auto lacks_mask = [&] {
    return job.mask.valid() &&
           job.mask.wait_until(job.is_held ? Clock::time_point() : deadline) != std::future_status::ready;
  };
  job.is_held = !sampling_shares_.is_due(job.due_at) || lacks_mask();
  if (job.is_held) return scheduler_->hold(id);
  const TokenId token = *job.chosen;
  job.chosen.reset();
  if (!run_for(job, [&] { return ending_after_token(job); })) return;
  scheduler_->append(id, token);
  show_tokens_to_drafters(job);
}

void Engine::append_tokens(Clock::time_point deadline) {
  for (auto next = jobs_.begin(); next != jobs_.end();) append_token((next++)->second, deadline);
}

void Engine::end(Job& job, Ending ending) {
  end_prompt(job);
  job.outcome.ending = ending;
  job.outcome.generation_seconds = seconds(Clock::now() - job.since);
  const RequestId id = job.outcome.request;
  job.outcome.text =
      scheduler_->remove(id, ending == Ending::failed ? Scheduler::Cache::forget : Scheduler::Cache::keep);
  if (ending == Ending::failed) {
    disk_->forget(id);
  } else {
    disk_->leave(id, job.outcome.text);
  }
  if (job.mask.valid()) mask_workers_->cancel(id);
  outcomes_.push_back(std::move(job.outcome));
  jobs_.erase(id);
}

Outcome Engine::run(Request request, const std::function<bool()>& cancelled) {
  ensure(is_idle(), "a request that is run alone finds the engine idle");
  const RequestId id = submit(std::move(request));
  std::vector<Outcome> ended;
  while (ended.empty()) {
    if (cancelled && cancelled()) cancel(id);
    ended = step();
  }
  if (ended.front().ending == Ending::failed) throw Error(ended.front().error);
  return ended.front();
}

size_t Engine::cached_length(CacheOwner owner, std::span<const TokenId> tokens) const {
  return breakdown_ ? 0 : scheduler_->tree().reach(owner, tokens).known;
}

std::optional<RequestProgress> Engine::progress(RequestId request) const {
  const auto found = jobs_.find(request);
  if (found == jobs_.end()) return {};
  const Job& job = found->second;
  return RequestProgress{job.progress.value_or(PromptProgress()), job.outcome.generated_tokens, job.request.max_tokens};
}

EngineLoad Engine::load() const {
  if (breakdown_) return {.pages = limits().pages, .has_broken_down = true};
  const PrefixTree& tree = scheduler_->tree();
  const size_t used = limits().pages - tree.pool().free_count();
  const size_t busy = std::min(limits().pages - tree.available() + scheduler_->resume_state_cost(), used);
  return {.running = scheduler_->running_count(),
          .waiting = jobs_.size() - scheduler_->running_count(),
          .preemptions = scheduler_->preemption_count(),
          .pages = limits().pages,
          .busy_pages = busy,
          .idle_pages = used - busy,
          .unsent_texts = disk_->backlog()};
}

void Engine::erase_text(CacheOwner owner, std::span<const TokenId> tokens) {
  keep_books([&] {
    disk_->write();
    mover_.catch_up();
    scheduler_->tree().erase_text(owner, tokens);
  });
}

void Engine::relieve_memory() {
  memory_checked_ = Clock::now();
  const uint64_t free = options_.free_memory();
  if (free >= kMemoryToLeave || options_.page_bytes == 0) return;
  disk_->write();
  const size_t wanted = divide_up(kMemoryToLeave - free, options_.page_bytes);
  const size_t bytes = mover_.discard(scheduler_->tree().shrink(wanted)) * options_.page_bytes;
  if (bytes == 0) return;
  log_info("The system has only {} of memory free; {} of idle cache was given back.", format_bytes(free),
           format_bytes(bytes));
}

}  // namespace samovar
