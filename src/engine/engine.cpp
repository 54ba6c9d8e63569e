#include "engine/engine.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/remedy.h"
#include "base/sizes.h"

namespace samovar {
namespace {

constexpr size_t kMinPrefillTokens = 24;      // a smaller chunk is no faster, since reading the weights dominates
constexpr size_t kInitialPrefillTokens = 96;  // the prefill budget before any step has been timed
constexpr uint64_t kMemoryToLeave = 256 * kMiB;
// Short enough for std::string to hold without allocating.
constexpr std::string_view kOutOfMemory = "Out of memory.";

// How long a step waits for grammar masks. A request whose mask is late skips the next step, and loses its draft.
constexpr std::chrono::milliseconds kMaskWaitAlone{20};
constexpr std::chrono::milliseconds kShortestMaskWait{1};
constexpr int kStepsPerMaskWait = 4;  // with other requests, the wait adds at most a quarter to a step

constexpr std::chrono::milliseconds kEncoderWait{10};  // how long an empty step waits for a picture's rows

// The choices of one prompt have consecutive ids.
RequestId first_choice_of(RequestId id, const Request& request) {
  return id_at<RequestId>(index_of(id) - request.choice);
}

template <class Duration>
double seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace

Engine::Engine(std::unique_ptr<Backend> backend, EngineOptions options, Drafters drafters,
               std::unique_ptr<MediaEncoder> encoder)
    : backend_(std::move(backend)),
      options_(std::move(options)),
      scheduler_(std::make_unique<Scheduler>(options_.scheduling)),
      mover_(*backend_, *scheduler_),
      disk_(std::make_unique<DiskTier>(*scheduler_, mover_)),
      media_(std::make_unique<MediaTier>(*scheduler_, std::move(encoder), options_.media_bytes)),
      drafters_(std::move(drafters)) {}

// Runs work that changes shared state. A failure can leave the scheduler and the cache half updated, so it is fatal,
// and no work runs after it.
template <class Work>
void Engine::guard_engine(const Work& work) {
  try {
    if (!fatal_error_) work();
  } catch (const BackendFailure& failure) {
    set_fatal_error({failure.what()});
  } catch (const std::bad_alloc&) {
    set_fatal_error({std::string(kOutOfMemory), true});
  }
}

// Runs work that touches only one request, so that a failed allocation ends that request alone. The work may return an
// Ending to finish the request. Returns false if the request has ended, which invalidates the reference.
template <class Work>
bool Engine::guard_request(ActiveRequest& active, const Work& work) {
  std::optional<Ending> ending = Ending::failed;
  try {
    ending = work();
  } catch (const std::bad_alloc&) {
    active.outcome.error = kOutOfMemory;
    active.outcome.lacked_memory = true;
  }
  if (ending) finish(active, *ending);
  return !ending;
}

void Engine::set_fatal_error(FatalError error) {
  fatal_error_ = std::move(error);
  disk_->abandon();
  log_line(LogLevel::error, fatal_error_->message);
}

void Engine::fail_all_requests() {
  for (auto active = requests_.begin(); active != requests_.end(); active = requests_.erase(active)) {
    Outcome& outcome = active->second.outcome;
    outcome.ending = Ending::failed;
    outcome.error = fatal_error_.value().message;
    outcome.lacked_memory = fatal_error_.value().lacked_memory;
    outcomes_.push_back(std::move(outcome));
  }
}

RequestId Engine::submit(Request request) {
  check_request(request, options_.scheduling.limits.context, options_.vocabulary_size);
  if (!options_.scheduling.is_causal && request.max_tokens > 0) fail("An encoder cannot generate text.");
  if (!request.media.empty() && !media_->has_encoder()) fail("This model takes no pictures.");
  MediaLayout media(request.prompt, request.media);
  for (const MediaSpan& span : media.spans()) {
    if (options_.scheduling.needs_whole_spans && span.count + options_.scheduling.parallel > limits().rows)
      fail("A picture has {} rows that see each other, and a step has no room for so many.", span.count);
  }
  const auto id = id_at<RequestId>(request_count_++);
  const size_t size = request.prompt.size();
  Sampler sampler(request.sampling, request.prompt, request.choice);
  std::vector<std::unique_ptr<DraftSession>> sessions;
  sessions.reserve(drafters_.size());
  for (const auto& drafter : drafters_) sessions.push_back(drafter->start_session(request.owner, size));
  Scheduler::Prompt prompt{.tokens = std::move(request.prompt),
                           .first_output = std::min(request.logits_from, size - 1),
                           .owner = request.owner,
                           .reuses_cache = request.reuses_cache,
                           .saves_snapshots = request.saves_snapshots,
                           .boundaries = request.boundaries,
                           .second_segment = request.second_segment,
                           .shift_keep_tokens = request.shift_keep_tokens,
                           .media = std::move(media)};
  const auto first_choice = requests_.find(first_choice_of(id, request));
  if (first_choice != requests_.end() && first_choice->second.request.logits_from != SIZE_MAX)
    prompt.starts_after = first_choice->first;

  // A failed allocation must not leave half a request behind. So the map node is allocated first, add() changes nothing
  // if it throws, and merge() cannot fail.
  ActiveRequest active{std::move(request), std::move(sampler), std::move(sessions)};
  active.outcome = {.request = id, .prompt_tokens = size};
  std::map<RequestId, ActiveRequest> staged;
  staged.emplace(id, std::move(active));
  if (!fatal_error_) scheduler_->add(id, std::move(prompt));
  requests_.merge(staged);
  return id;
}

void Engine::cancel(RequestId request) {
  const auto active = requests_.find(request);
  if (active != requests_.end()) guard_engine([&] { finish(active->second, Ending::cancelled); });
}

// The size of the next step's chunked prefill, in tokens: as many as fit the target duration at the last measured
// speed. Chunks are short while anything waits for the step to end, which keeps decode latency low.
size_t Engine::prefill_budget() const {
  const bool needs_short_steps =
      scheduler_->anyone_decoding() || disk_->is_restoring() ||
      std::ranges::any_of(requests_, [](const auto& active) { return active.second.request.needs_short_steps; });
  const size_t min_tokens = kMinPrefillTokens * (needs_short_steps ? 1 : options_.micro_batches);
  if (!seconds_per_token_) return needs_short_steps ? min_tokens : std::max(kInitialPrefillTokens, min_tokens);
  const double time = needs_short_steps ? options_.prefill_seconds_with_decode : options_.prefill_seconds_alone;
  const double tokens = std::min(time / *seconds_per_token_, static_cast<double>(options_.scheduling.limits.rows));
  return std::max(static_cast<size_t>(tokens), min_tokens);
}

// Reserves pages for the drafts of the decoding requests, and describes those to the drafters.
std::vector<DraftRequest> Engine::draft_requests(std::span<ActiveRequest* const> decoding, size_t room) {
  std::vector<DraftRequest> requests;
  for (const ActiveRequest* active : decoding) {
    const RequestId id = active->outcome.request;
    const size_t left_in_reply = active->request.max_tokens - active->outcome.generated_tokens - 1;
    const size_t wanted = std::min({options_.speculation.max_draft_tokens, left_in_reply, room});
    DraftRequest& request = requests.emplace_back(DraftRequest{.tokens = scheduler_->tokens(id),
                                                               .max_tokens = scheduler_->reserve_draft(id, wanted),
                                                               .sampler = &active->sampler});
    request.run = scheduler_->decode_run(id);
    request.min_probability = options_.speculation.min_probability;
  }
  return requests;
}

// Speculative decoding: gives the scheduler a draft for each decoding request. The larger the batch, the more
// compute-bound a step is and the more a draft token costs, so the likelier its acceptance must be.
void Engine::propose_drafts() {
  if (drafters_.empty()) return;
  std::vector<ActiveRequest*> decoding;
  for (auto& [id, active] : requests_) {
    if (active.prefill_done && scheduler_->is_decoding(id)) decoding.push_back(&active);
  }
  const size_t room = scheduler_->begin_drafts();
  if (decoding.empty() || room == 0) return;
  std::vector<DraftRequest> requests = draft_requests(decoding, room);
  const auto count = static_cast<double>(requests.size());
  DraftBatch batch{requests, room, count / (count + 1 / options_.speculation.token_cost - 1),
                   std::bind_front(&PageMover::run_draft_pass, &mover_)};
  for (size_t drafter = 0; drafter < drafters_.size(); ++drafter) {
    for (size_t i = 0; i < requests.size(); ++i) requests[i].session = decoding[i]->draft_sessions[drafter].get();
    drafters_[drafter]->draft(batch);
    for (size_t i = 0; i < requests.size(); ++i) {
      const std::vector<TokenId> draft = std::exchange(requests[i].draft, {});
      if (draft.empty() || requests[i].max_tokens == 0) continue;
      const size_t length = std::min(draft.size(), std::exchange(requests[i].max_tokens, 0));
      scheduler_->propose(decoding[i]->outcome.request, std::span(draft).first(length));
      decoding[i]->drafter = drafter;
      batch.max_tokens -= std::min(batch.max_tokens, length);
    }
  }
}

// `counts` has an entry for each drafter.
void Engine::report_to_drafters(DecodeStep step, std::span<const DraftCounts> counts) {
  for (const DraftCounts& each : counts)
    step.all = {step.all.drafted + each.drafted, step.all.accepted + each.accepted};
  for (size_t drafter = 0; drafter < drafters_.size(); ++drafter) {
    step.own = counts[drafter];
    drafters_[drafter]->record_step(step);
  }
}

void Engine::show_tokens_to_drafters(ActiveRequest& active) {
  for (const auto& session : active.draft_sessions) session->observe(scheduler_->tokens(active.outcome.request));
}

bool Engine::needs_only_top_logits(const Scheduler::Step& step) const {
  return std::ranges::all_of(step.outputs, [&](const Scheduler::Output& output) {
    const ActiveRequest& active = requests_.at(output.request);
    return !active.request.on_logits && !active.request.allowed_tokens && active.sampler.needs_only_top(kTopLogits);
  });
}

// Samples from each row of the step's logits, which also verifies the drafts: a draft token's row is used only if the
// token sampled before it equals that draft token. Returns each drafter's counts.
std::vector<DraftCounts> Engine::process_outputs(std::span<const Scheduler::Output> outputs, const Logits& logits,
                                                 Clock::time_point deadline) {
  std::vector<DraftCounts> counts(drafters_.size());
  for (const Scheduler::Output& output : outputs) {
    if (!output.is_drafted) continue;
    ActiveRequest& active = requests_.at(output.request);
    ++active.outcome.drafted_tokens;
    ++counts[active.drafter].drafted;
  }
  size_t drafted = 0;  // this row's position in its draft, from 1; 0 for a row that is not a draft token's
  for (size_t row = 0; row < outputs.size(); ++row) {
    drafted = outputs[row].is_drafted ? drafted + 1 : 0;
    if (drafted == 1) ++step_counts_.drafts;
    if (drafted > 0) ++step_counts_.drafted_tokens;
    if (drafted > step_counts_.accepted_tokens.size()) step_counts_.accepted_tokens.push_back(0);
    const Scheduler::Output& output = outputs[row];
    const auto is_valid = [&] { return requests_.contains(output.request) && scheduler_->is_valid(output); };
    if (drafted > 0 && is_valid()) append_token(requests_.at(output.request), deadline);
    if (!is_valid()) continue;
    ActiveRequest& active = requests_.at(output.request);
    if (drafted > 0) {
      ++active.outcome.accepted_tokens;
      ++step_counts_.accepted_tokens[drafted - 1];
      ++counts[active.drafter].accepted;
    }
    if (output.is_last && logits.hidden_stride > 0) {
      for (const auto& session : active.draft_sessions)
        session->observe_hidden(logits.hidden + row * logits.hidden_stride);
    }
    guard_request(active, [&] {
      const auto start = Clock::now();
      const std::optional<Ending> ending = process_logits(active, output, logits, row);
      active.resume_at = sampling_throttle_.charge(active.request.owner.tenant, seconds(Clock::now() - start));
      return ending;
    });
  }
  append_tokens(deadline);
  return counts;
}

// Decides which requests run in this step. Preempted and full sequences are queued for the disk first, before other
// requests can take their pages.
void Engine::preempt_and_admit() {
  for (const RequestId id : scheduler_->make_room()) disk_->leave(id, scheduler_->text(id));
  const std::vector<RequestId> full = scheduler_->due_shifts();
  for (const RequestId id : full) disk_->leave(id, scheduler_->text(id));
  disk_->write();
  for (const RequestId id : full) shift_context(requests_.at(id));
  const std::vector<RequestId> admitted = scheduler_->admit();
  for (const RequestId id : admitted) {
    if (!scheduler_->is_shifted(id)) disk_->enter(id, requests_.at(id).request);
  }
  for (const DiskReader::Result& result : disk_->restore()) {
    ActiveRequest& active = requests_.at(result.request);
    if (!active.prefill_done) active.outcome.restored_prompt_tokens += result.restored_tokens;
  }
  for (const RequestId id : admitted) report_progress(requests_.at(id));
}

void Engine::supply_media() {
  for (auto next = requests_.begin(); next != requests_.end();) {
    ActiveRequest& active = (next++)->second;
    if (active.request.media.empty()) continue;
    guard_request(active, [&]() -> std::optional<Ending> {
      try {
        if (media_->supply(active.outcome.request, active.request)) ++active.outcome.encoded_media;
        return {};
      } catch (const Error& error) {
        active.outcome.error = error.what();
        return Ending::failed;
      }
    });
  }
  media_->advance();
}

void Engine::shift_context(ActiveRequest& active) {
  const RequestId id = active.outcome.request;
  log_info("The context is full; {} of its oldest tokens were dropped.", scheduler_->shift(id));
  show_tokens_to_drafters(active);
}

void Engine::report_progress(ActiveRequest& active) {
  if (active.prefill_done) return;
  const RequestId id = active.outcome.request;
  active.progress = {scheduler_->evaluated_count(id), scheduler_->computed_count(id),
                     active.outcome.restored_prompt_tokens, media_->is_pending(id)};
  guard_request(active, [&] {
    if (active.request.on_prompt_progress) active.request.on_prompt_progress(*active.progress);
    return std::nullopt;
  });
}

std::vector<Outcome> Engine::step() {
  if (!requests_.empty()) guard_engine([this] { evaluate_step(); });
  if (fatal_error_) fail_all_requests();
  return std::exchange(outcomes_, {});
}

void Engine::do_idle_work() {
  guard_engine([this] {
    if (disk_->backlog() > 0) return disk_->write();
    if (trim_cache_if_memory_is_low()) mover_.release_discarded();
  });
}

// Called after an empty step. Lifts the earliest throttle, or else waits briefly for a mask, the disk or a picture.
void Engine::wait_for_blocked_requests() {
  const ActiveRequest* next = nullptr;
  for (const auto& [id, active] : requests_) {
    if (!sampling_throttle_.may_resume(active.resume_at) && (next == nullptr || active.resume_at < next->resume_at))
      next = &active;
  }
  if (next != nullptr) return sampling_throttle_.skip_to(next->resume_at);
  const auto awaits_mask = [](const auto& active) { return active.second.is_held && active.second.mask.valid(); };
  if (const auto held = std::ranges::find_if(requests_, awaits_mask); held != requests_.end()) {
    held->second.mask.wait_for(kShortestMaskWait);
  } else if (media_->is_encoding() && !disk_->is_restoring()) {
    media_->await(kEncoderWait);
  } else {
    disk_->await_restores();
  }
}

bool Engine::has_several_tenants() const {
  const auto tenant_of = [](const auto& active) { return active.second.request.owner.tenant; };
  return std::ranges::adjacent_find(requests_, std::not_equal_to(), tenant_of) != requests_.end();
}

// The prefilling requests that skip this step, because their tenant has spent too long on processing logits.
std::vector<RequestId> Engine::throttled_prefills() const {
  std::vector<RequestId> throttled;
  for (const auto& [id, active] : requests_) {
    if (!active.prefill_done && !sampling_throttle_.may_resume(active.resume_at)) throttled.push_back(id);
  }
  return throttled;
}

// One iteration of continuous batching: admit, draft, schedule, run the model, commit, sample.
void Engine::evaluate_step() {
  // Held requests rejoin the batch if they can do so without waiting.
  append_tokens({});
  preempt_and_admit();
  supply_media();
  propose_drafts();
  const Scheduler::Step& step = scheduler_->schedule(prefill_budget(), throttled_prefills());
  const bool only_decodes = !step.runs.empty() && step.prefill_token_count == 0 &&
                            std::ranges::all_of(step.outputs, [&](const Scheduler::Output& output) {
                              return requests_.at(output.request).prefill_done;
                            });
  const auto start = Clock::now();
  const Logits logits = mover_.evaluate(step, needs_only_top_logits(step));
  const auto now = Clock::now();
  scheduler_->commit();
  mover_.discard(scheduler_->tree().take_surplus());
  if (step.runs.empty()) {
    wait_for_blocked_requests();
  } else {
    ++step_counts_.steps;
    step_counts_.sequences += step.runs.size();
  }
  if (step.prefill_token_count >= kMinPrefillTokens) {
    seconds_per_token_ = std::max(seconds(now - start) / static_cast<double>(step.token_count), 1e-9);
  }
  if (now - memory_checked_ > std::chrono::seconds(1)) trim_cache_if_memory_is_low();

  for (auto next = requests_.begin(); next != requests_.end();) {
    ActiveRequest& active = (next++)->second;
    if (active.progress) report_progress(active);
  }
  const Clock::duration mask_wait =
      requests_.size() == 1 ? kMaskWaitAlone
                            : std::max<Clock::duration>(kShortestMaskWait, (now - start) / kStepsPerMaskWait);
  sampling_throttle_.begin_step(std::max(seconds(now - start), options_.min_sampling_seconds), has_several_tenants());
  const std::vector<DraftCounts> counts = process_outputs(step.outputs, logits, Clock::now() + mask_wait);
  if (only_decodes) report_to_drafters({step_counts_.steps, step.runs.size(), seconds(now - start)}, counts);
}

std::optional<Ending> Engine::process_logits(ActiveRequest& active, const Scheduler::Output& output,
                                             const Logits& step_logits, size_t row) {
  if (!all_finite(step_logits[row])) {
    active.outcome.error = fmt::format(
        "The model's output after token {} is not a number. Its weights may be damaged, or its keys and values too "
        "large for the cache type; try {}.",
        output.slot + 1, remedy("-ctk bf16 -ctv bf16", "bf16 as 'key_type' and 'value_type'"));
    return Ending::failed;
  }
  const std::span<const float> logits = logit_row_.read(step_logits, row);
  if (active.request.on_logits) active.request.on_logits(output.slot, logits);
  if (!output.is_last) return {};
  finish_prefill(active);
  if (active.request.max_tokens == 0) return Ending::max_tokens;
  if (is_out_of_context(active)) return Ending::context_full;
  return sample_token(active, logits);
}

// The reply's last token is never evaluated, but it counts: clients compare the sum of both counts with the context.
bool Engine::is_out_of_context(const ActiveRequest& active) const {
  return !active.request.shift_keep_tokens &&
         active.outcome.prompt_tokens + active.outcome.generated_tokens >= limits().context;
}

void Engine::finish_prefill(ActiveRequest& active) {
  if (std::exchange(active.prefill_done, true)) return;
  const auto now = Clock::now();
  Outcome& outcome = active.outcome;
  outcome.prompt_seconds = seconds(now - std::exchange(active.phase_start, now));
  outcome.computed_prompt_tokens = std::min(scheduler_->computed_count(outcome.request), outcome.prompt_tokens);
  outcome.restored_prompt_tokens =
      std::min(outcome.restored_prompt_tokens, outcome.prompt_tokens - outcome.computed_prompt_tokens);
}

std::optional<Ending> Engine::sample_token(ActiveRequest& active, std::span<const float> logits) {
  const Request& request = active.request;
  const RequestId id = active.outcome.request;
  active.sampled = active.sampler.sample_among(logits, request.allowed_tokens ? request.allowed_tokens() : nullptr);
  if (!active.sampled) return Ending::no_token_allowed;
  const TokenId token = *active.sampled;
  ++active.outcome.generated_tokens;
  if (std::ranges::count(request.stop_tokens, token) > 0) return Ending::stopped;
  if (request.on_token && !request.on_token(token)) return Ending::stopped;
  if (request.prepare_mask)
    active.mask = mask_workers_->run({request.owner.tenant, first_choice_of(id, request), id}, request.prepare_mask);
  return {};
}

// Whether the request ends with the token just sampled. A completed grammar takes precedence over the limits.
std::optional<Ending> Engine::ending_after_token(ActiveRequest& active) const {
  try {
    if (active.mask.valid() && !active.mask.get()) return Ending::stopped;
  } catch (const Error& error) {
    active.outcome.error = error.what();
    return Ending::no_token_allowed;
  }
  if (active.outcome.generated_tokens == active.request.max_tokens) return Ending::max_tokens;
  if (is_out_of_context(active)) return Ending::context_full;
  return {};
}

// Passes the sampled token to the scheduler. Holds the request instead if it is throttled, or if its mask is not ready
// by the deadline. A mask that has missed one deadline is only polled afterwards.
void Engine::append_token(ActiveRequest& active, Clock::time_point deadline) {
  if (!active.sampled) return;
  const RequestId id = active.outcome.request;
  const auto lacks_mask = [&] {
    return active.mask.valid() &&
           active.mask.wait_until(active.is_held ? Clock::time_point() : deadline) != std::future_status::ready;
  };
  active.is_held = !sampling_throttle_.may_resume(active.resume_at) || lacks_mask();
  if (active.is_held) return scheduler_->hold(id);
  const TokenId token = *active.sampled;
  active.sampled.reset();
  if (!guard_request(active, [&] { return ending_after_token(active); })) return;
  scheduler_->append(id, token);
  show_tokens_to_drafters(active);
}

void Engine::append_tokens(Clock::time_point deadline) {
  for (auto next = requests_.begin(); next != requests_.end();) append_token((next++)->second, deadline);
}

void Engine::finish(ActiveRequest& active, Ending ending) {
  finish_prefill(active);
  active.outcome.ending = ending;
  active.outcome.generation_seconds = seconds(Clock::now() - active.phase_start);
  const RequestId id = active.outcome.request;
  media_->release(id);
  active.outcome.text =
      scheduler_->remove(id, ending == Ending::failed ? Scheduler::Cache::forget : Scheduler::Cache::keep);
  if (ending == Ending::failed) {
    disk_->forget(id);
  } else {
    disk_->leave(id, active.outcome.text);
  }
  if (active.mask.valid()) mask_workers_->cancel(id);
  outcomes_.push_back(std::move(active.outcome));
  requests_.erase(id);
}

Outcome Engine::run(Request request) {
  ensure(is_idle(), "a request that is run alone finds the engine idle");
  submit(std::move(request));
  std::vector<Outcome> ended;
  while (ended.empty()) ended = step();
  if (ended.front().ending == Ending::failed) throw Error(ended.front().error);
  return ended.front();
}

size_t Engine::cached_length(CacheOwner owner, TextView text) const {
  return fatal_error_ ? 0 : scheduler_->tree().match_prefix(owner, text).cached;
}

std::optional<RequestProgress> Engine::progress(RequestId request) const {
  const auto found = requests_.find(request);
  if (found == requests_.end()) return {};
  const ActiveRequest& active = found->second;
  return RequestProgress{active.progress.value_or(PromptProgress()), active.outcome.generated_tokens,
                         active.request.max_tokens};
}

EngineLoad Engine::load() const {
  if (fatal_error_) return {.pages = limits().pages, .has_broken_down = true};
  const PrefixTree& tree = scheduler_->tree();
  const size_t used = limits().pages - tree.pool().free_count();
  const size_t busy = std::min(limits().pages - tree.available() + scheduler_->resume_state_cost(), used);
  return {.running = scheduler_->running_count(),
          .waiting = requests_.size() - scheduler_->running_count(),
          .preemptions = scheduler_->preemption_count(),
          .pages = limits().pages,
          .busy_pages = busy,
          .idle_pages = used - busy,
          .pending_disk_sequences = disk_->backlog()};
}

void Engine::erase_sequence(CacheOwner owner, TextView text) {
  guard_engine([&] {
    disk_->write();
    mover_.catch_up();
    scheduler_->tree().erase_sequence(owner, text);
  });
}

bool Engine::trim_cache_if_memory_is_low() {
  memory_checked_ = Clock::now();
  const uint64_t free = options_.free_memory();
  if (free >= kMemoryToLeave || options_.page_bytes == 0) return false;
  disk_->write();
  const size_t wanted = divide_up(kMemoryToLeave - free, options_.page_bytes);
  const size_t bytes = mover_.discard(scheduler_->tree().shrink(wanted)) * options_.page_bytes;
  if (bytes == 0) return false;
  log_info("The system has only {} of memory free; {} of idle cache was given back.", format_bytes(free),
           format_bytes(bytes));
  return true;
}

}  // namespace samovar
