#include "service/engine_thread.h"

#include <algorithm>
#include <utility>

namespace samovar {
namespace {

// Beyond either limit, the tenant with the most queued pre-encodings loses its oldest. No request's memory covers them.
constexpr size_t kMaxQueuedPreEncodings = 16;
constexpr size_t kMaxQueuedPictureBytes = 64 * kMiB;
constexpr std::chrono::seconds kMemoryCheckInterval{2};

// Returns false if the work ran out of memory.
template <class Work>
bool run_catching_bad_alloc(const Work& work) {
  try {
    work();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

TenantId tenant_of(const Request& request) { return request.owner.tenant; }

size_t picture_bytes_of(const std::deque<Request>& requests) {
  size_t bytes = 0;
  for (const Request& request : requests) {
    for (const MediaInput& input : request.media) bytes += input.file->size();
  }
  return bytes;
}

// A pre-encoding is obsolete once its turn arrives. Its last token may differ, having merged with the new text.
bool is_turn_of(const Request& pre_encoding, const Request& request) {
  const std::vector<MediaInput>& media = pre_encoding.media;
  return pre_encoding.owner == request.owner &&
         common_length(pre_encoding.prompt, request.prompt) + 1 >= pre_encoding.prompt.size() &&
         std::ranges::mismatch(media, request.media, {}, &MediaInput::digest, &MediaInput::digest).in1 == media.end();
}

}  // namespace

EngineThread::EngineThread(Engine engine, size_t capacity, Pacing pacing)
    : capacity_(capacity), pacing_(pacing), engine_(std::move(engine)), status_{engine_.load()} {
  thread_ = std::thread([this] { run(); });
}

EngineThread::~EngineThread() {
  {
    const std::lock_guard lock(mutex_);
    inbox_.stop = true;
  }
  has_work_.notify_one();
  thread_.join();
}

void EngineThread::submit(std::shared_ptr<Job> job, Admission admission) {
  std::list<Entry> arrival(1);
  Entry& entry = arrival.front();
  entry.unfinished = job->task_count();
  entry.status.prompt_tokens = job->prompt_tokens();
  entry.job = std::move(job);
  if (pacing_ == Pacing::on_demand) entry.job->enable_pacing();

  const std::lock_guard lock(mutex_);
  if (admission == Admission::new_request) {
    std::map<TenantId, size_t> taken;
    for (const Entry& other : entries_) taken[other.job->tenant()] += other.job->is_embedding() ? 1 : other.unfinished;
    require_room_in_queue(capacity_, taken, entry.job->tenant());
  }
  inbox_.arrivals.push_back(arrival.begin());
  entries_.splice(entries_.end(), arrival);
  has_work_.notify_one();
}

void EngineThread::cancel(const std::shared_ptr<Job>& job) noexcept {
  const std::lock_guard lock(mutex_);
  const auto entry = std::ranges::find(entries_, job, &Entry::job);
  if (entry != entries_.end()) entry->is_cancelled = true;
  has_work_.notify_one();
}

void EngineThread::wake() {
  const std::lock_guard lock(mutex_);
  has_work_.notify_one();
}

void EngineThread::pre_encode(const Request& last_turn, TextPrompt prompt) {
  const std::lock_guard lock(mutex_);
  inbox_.pre_encodings.push_back({.prompt = std::move(prompt.tokens),
                                  .max_tokens = 0,
                                  .owner = last_turn.owner,
                                  .needs_short_steps = true,
                                  .disk_lease = last_turn.disk_lease,
                                  .media = prompt.media()});
  has_work_.notify_one();
}

void EngineThread::call_on_engine_thread(std::function<void()> call) {
  std::unique_lock lock(mutex_);
  std::future<void> done = inbox_.calls.emplace_back(std::move(call)).get_future();
  has_work_.notify_one();
  lock.unlock();
  done.get();
}

PageViews EngineThread::view(TenantId tenant) {
  PageViews views;
  call_on_engine_thread([&] {
    if (!engine_.load().has_broken_down) views = engine_.scheduler().tree().view(tenant);
  });
  return views;
}

size_t EngineThread::cached_length(CacheOwner owner, TextView text) {
  size_t length = 0;
  call_on_engine_thread([&] { length = engine_.cached_length(owner, text); });
  return length;
}

void EngineThread::erase_sequence(CacheOwner owner, TextView text) {
  call_on_engine_thread([&] {
    if (active_pre_encoding_) engine_.cancel(*std::exchange(active_pre_encoding_, {}));
    std::erase_if(pre_encodings_, [&](const Request& queued) {
      return queued.owner == owner && 2 * common_length(cache_text_of(queued.prompt, queued.media), text) > text.size();
    });
    engine_.erase_sequence(owner, text);
    const std::lock_guard lock(mutex_);
    publish_status();
  });
}

EngineStatus EngineThread::status() const {
  const std::lock_guard lock(mutex_);
  EngineStatus status = status_;
  size_t unfinished = 0;
  for (const Entry& entry : entries_) unfinished += entry.unfinished;
  status.load.running = std::min(status.load.running, unfinished);
  status.load.waiting = unfinished - status.load.running;
  status.pending_pre_encodings = pre_encoding_tenants_.size() + inbox_.pre_encodings.size();
  return status;
}

size_t EngineThread::pre_encodings_of(TenantId tenant) const {
  const std::lock_guard lock(mutex_);
  return pre_encoding_tenants_.count(tenant) + std::ranges::count(inbox_.pre_encodings, tenant, tenant_of);
}

std::vector<JobStatus> EngineThread::jobs_of(TenantId tenant) const {
  const std::lock_guard lock(mutex_);
  std::vector<JobStatus> jobs;
  for (const Entry& entry : entries_) {
    if (entry.job->tenant() == tenant) jobs.push_back(entry.status);
  }
  return jobs;
}

// Whether pacing allows a step. Without any job it does, so that pre-encoding can run. Needs the lock.
bool EngineThread::has_demand() const {
  const auto needs_step = [](const Entry& entry) { return entry.is_cancelled || entry.job->is_awaited(); };
  return entries_.empty() || std::ranges::any_of(entries_, needs_step);
}

// Sleeps until there is work in the inbox or a step to run. Meanwhile the engine writes to disk and trims its cache.
EngineThread::Inbox EngineThread::wait_for_work() {
  std::unique_lock lock(mutex_);
  const auto has_work = [this] {
    return !inbox_.empty() || ((!engine_.is_idle() || !pre_encodings_.empty()) && has_demand());
  };
  while (!has_work_.wait_for(lock, engine_.idle_interval(kMemoryCheckInterval), has_work)) {
    lock.unlock();
    run_catching_bad_alloc([this] { engine_.do_idle_work(); });
    lock.lock();
    publish_status();
  }
  run_catching_bad_alloc([this] {
    for (const Request& request : inbox_.pre_encodings) pre_encoding_tenants_.insert(request.owner.tenant);
  });
  inbox_.may_step = has_demand();
  return std::exchange(inbox_, {});
}

void EngineThread::start_task(EntryIterator entry, std::unique_ptr<Task> task) {
  Request request = task->take_request();
  std::erase_if(pre_encodings_, [&](const Request& queued) { return is_turn_of(queued, request); });
  // The map node is allocated before the submit, so that the engine never has a request whose task is gone.
  std::map<RequestId, Running> staged;
  auto node = staged.extract(staged.emplace(RequestId{}, Running{entry, entry->job, std::move(task)}).first);
  node.key() = engine_.submit(std::move(request));
  running_.insert(std::move(node));
}

void EngineThread::start_job(EntryIterator entry) {
  const std::shared_ptr<Job> job = entry->job;  // so that the job is not destroyed under the lock
  std::vector<std::unique_ptr<Task>> tasks = job->take_tasks();
  size_t started = 0;
  const bool has_started_all = run_catching_bad_alloc([&] {
    // A job preempts pre-encoding. The tokens prefilled so far stay in the cache, so it later resumes from there.
    if (active_pre_encoding_) engine_.cancel(*std::exchange(active_pre_encoding_, {}));
    for (; started < tasks.size(); ++started) start_task(entry, std::move(tasks[started]));
  });
  if (has_started_all) return;
  const size_t unstarted = tasks.size() - started;
  tasks.clear();
  job->fail_out_of_memory();
  const std::lock_guard lock(mutex_);
  count_ended(entry, unstarted);
}

void EngineThread::start_next_pre_encoding() {
  if (active_pre_encoding_) return;
  while (pre_encodings_.size() > kMaxQueuedPreEncodings || picture_bytes_of(pre_encodings_) > kMaxQueuedPictureBytes) {
    pre_encodings_.erase(std::ranges::max_element(pre_encodings_, {}, [&](const Request& request) {
      return std::ranges::count(pre_encodings_, tenant_of(request), tenant_of);
    }));
  }
  if (running_.empty() && !pre_encodings_.empty()) active_pre_encoding_ = engine_.submit(pre_encodings_.front());
}

// Under the lock.
void EngineThread::count_ended(EntryIterator entry, size_t tasks) {
  entry->unfinished -= tasks;
  if (entry->unfinished == 0) entries_.erase(entry);
}

void EngineThread::record_outcomes(const std::vector<Outcome>& outcomes) {
  const std::lock_guard lock(mutex_);
  for (const Outcome& outcome : outcomes) {
    status_.encoded_pictures += outcome.encoded_media;
    const auto running = running_.find(outcome.request);
    if (running == running_.end()) {
      status_.pre_encoded_tokens += outcome.computed_prompt_tokens;
      if (active_pre_encoding_ == outcome.request) {
        active_pre_encoding_.reset();
        pre_encodings_.pop_front();
      }
      continue;
    }
    count_ended(running->second.entry, 1);
    status_.computed_tokens += outcome.computed_prompt_tokens;
    if (outcome.ending != Ending::cancelled) {
      status_.cached_tokens += outcome.prompt_tokens - outcome.computed_prompt_tokens;
      status_.restored_tokens += outcome.restored_prompt_tokens;
    }
    status_.generated_tokens += outcome.generated_tokens;
    status_.longest_sequence = std::max(status_.longest_sequence, outcome.prompt_tokens + outcome.generated_tokens);
    status_.prompt_seconds += outcome.prompt_seconds;
    status_.generation_seconds += outcome.generation_seconds;
  }
  publish_status();
}

// Under the lock.
void EngineThread::publish_status() {
  status_.load = engine_.load();
  for (Entry& entry : entries_) entry.status.request.reset();
  for (const auto& [id, running] : running_) {
    const std::optional<RequestProgress> progress = engine_.progress(id);
    if (progress && !running.entry->status.request)
      running.entry->status = {running.job->prompt_tokens(), id, *progress};
  }
  run_catching_bad_alloc([this] {
    status_.step_counts = engine_.step_counts();
    pre_encoding_tenants_.clear();
    for (const Request& request : pre_encodings_) pre_encoding_tenants_.insert(request.owner.tenant);
  });
}

void EngineThread::step() {
  for (const auto& [id, running] : running_) {
    if (running.entry->is_cancelled) engine_.cancel(id);
  }
  // The status is updated before the tasks end, so that a caller that has its reply also finds it counted.
  const std::vector<Outcome> outcomes = engine_.step();
  record_outcomes(outcomes);
  for (const Outcome& outcome : outcomes) {
    const auto ended = running_.extract(outcome.request);
    if (ended && !run_catching_bad_alloc([&] { ended.mapped().task->end(outcome); }))
      ended.mapped().job->fail_out_of_memory();
  }
}

void EngineThread::run() {
  for (Inbox inbox = wait_for_work(); !inbox.stop; inbox = wait_for_work()) {
    run_catching_bad_alloc([&] { std::ranges::move(inbox.pre_encodings, std::back_inserter(pre_encodings_)); });
    for (const EntryIterator entry : inbox.arrivals) start_job(entry);
    for (auto& call : inbox.calls) call();
    if (!run_catching_bad_alloc([this] { start_next_pre_encoding(); })) pre_encodings_.clear();
    if (engine_.is_idle() || !inbox.may_step) continue;
    if (run_catching_bad_alloc([this] { step(); })) continue;

    // There was no memory even for the outcomes. Fail the jobs now: their readers then cancel them, which frees some.
    for (const auto& [id, running] : running_) running.job->fail_out_of_memory();
  }
}

}  // namespace samovar
