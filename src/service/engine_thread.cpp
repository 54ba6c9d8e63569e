#include "service/engine_thread.h"

#include <algorithm>
#include <utility>

namespace samovar {
namespace {

constexpr size_t kMostPreEncodings = 16;  // that wait; the tenant with the most loses its oldest
constexpr std::chrono::seconds kMemoryCheckInterval{2};

// Returns false if the work ran out of memory.
template <class Work>
bool finds_memory_for(const Work& work) {
  try {
    work();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

TenantId tenant_of(const Request& request) { return request.owner.tenant; }

}  // namespace

EngineThread::EngineThread(Engine engine, size_t capacity, Pacing pacing)
    : capacity_(capacity), pacing_(pacing), engine_(std::move(engine)), status_{engine_.load()}, thread_([this] {
        run();
      }) {}

EngineThread::~EngineThread() {
  {
    const std::lock_guard lock(mutex_);
    mail_.stop = true;
  }
  has_mail_.notify_one();
  thread_.join();
}

void EngineThread::submit(std::shared_ptr<Job> job, Place place) {
  std::list<Entry> arrival(1);
  Entry& entry = arrival.front();
  entry.unfinished = job->task_count();
  entry.status.prompt_tokens = job->prompt_tokens();
  entry.job = std::move(job);
  if (pacing_ == Pacing::on_demand) entry.job->pace();

  const std::lock_guard lock(mutex_);
  if (place == Place::new_one) {
    std::map<TenantId, size_t> taken;
    for (const Entry& other : entries_) taken[other.job->tenant()] += other.job->pools() ? 1 : other.unfinished;
    require_room_in_queue(capacity_, taken, entry.job->tenant());
  }
  mail_.arrivals.push_back(arrival.begin());
  entries_.splice(entries_.end(), arrival);
  has_mail_.notify_one();
}

void EngineThread::cancel(const std::shared_ptr<Job>& job) noexcept {
  const std::lock_guard lock(mutex_);
  const auto entry = std::ranges::find(entries_, job, &Entry::job);
  if (entry != entries_.end()) entry->is_cancelled = true;
  has_mail_.notify_one();
}

void EngineThread::wake() {
  const std::lock_guard lock(mutex_);
  has_mail_.notify_one();
}

void EngineThread::pre_encode(const Request& last_turn, std::vector<TokenId> tokens) {
  const std::lock_guard lock(mutex_);
  mail_.pre_encodings.push_back({.prompt = std::move(tokens),
                                 .max_tokens = 0,
                                 .owner = last_turn.owner,
                                 .gives_way = true,
                                 .disk_lease = last_turn.disk_lease});
  has_mail_.notify_one();
}

void EngineThread::run_errand(std::function<void()> errand) {
  std::unique_lock lock(mutex_);
  std::future<void> done = mail_.errands.emplace_back(std::move(errand)).get_future();
  has_mail_.notify_one();
  lock.unlock();
  done.get();
}

PageViews EngineThread::view(TenantId tenant) {
  PageViews views;
  run_errand([&] {
    if (!engine_.load().has_broken_down) views = engine_.scheduler().tree().view(tenant);
  });
  return views;
}

size_t EngineThread::cached_length(CacheOwner owner, std::span<const TokenId> tokens) {
  size_t length = 0;
  run_errand([&] { length = engine_.cached_length(owner, tokens); });
  return length;
}

void EngineThread::erase_text(CacheOwner owner, std::span<const TokenId> tokens) {
  run_errand([&] {
    if (pre_encoding_) engine_.cancel(*std::exchange(pre_encoding_, {}));
    std::erase_if(pre_encodings_, [&](const Request& foreseen) {
      return foreseen.owner == owner && 2 * common_length(foreseen.prompt, tokens) > tokens.size();
    });
    engine_.erase_text(owner, tokens);
    const std::lock_guard lock(mutex_);
    publish();
  });
}

EngineStatus EngineThread::status() const {
  const std::lock_guard lock(mutex_);
  EngineStatus status = status_;
  size_t unfinished = 0;
  for (const Entry& entry : entries_) unfinished += entry.unfinished;
  status.load.running = std::min(status.load.running, unfinished);
  status.load.waiting = unfinished - status.load.running;
  status.pending_pre_encodings = pre_encoders_.size() + mail_.pre_encodings.size();
  return status;
}

size_t EngineThread::pre_encodings_of(TenantId tenant) const {
  const std::lock_guard lock(mutex_);
  return pre_encoders_.count(tenant) + std::ranges::count(mail_.pre_encodings, tenant, tenant_of);
}

std::vector<JobStatus> EngineThread::jobs_of(TenantId tenant) const {
  const std::lock_guard lock(mutex_);
  std::vector<JobStatus> jobs;
  for (const Entry& entry : entries_) {
    if (entry.job->tenant() == tenant) jobs.push_back(entry.status);
  }
  return jobs;
}

// Under the lock. With no jobs there may still be something to pre-encode.
bool EngineThread::has_demand() const {
  return entries_.empty() || std::ranges::any_of(entries_, [](const Entry& entry) {
           return entry.is_cancelled || entry.job->is_awaited();
         });
}

EngineThread::Mail EngineThread::await_mail() {
  std::unique_lock lock(mutex_);
  const auto has_work = [this] {
    return !mail_.empty() || ((!engine_.is_idle() || !pre_encodings_.empty()) && has_demand());
  };
  while (!has_mail_.wait_for(lock, engine_.next_rest(kMemoryCheckInterval), has_work)) {
    lock.unlock();
    finds_memory_for([this] { engine_.tend(); });
    lock.lock();
    publish();
  }
  finds_memory_for([this] {
    for (const Request& request : mail_.pre_encodings) pre_encoders_.insert(request.owner.tenant);
  });
  mail_.may_step = has_demand();
  return std::exchange(mail_, {});
}

void EngineThread::start(EntryPlace entry, std::unique_ptr<Task> task) {
  Request request = task->take_request();
  std::erase_if(pre_encodings_, [&](const Request& foreseen) {
    // Its turn has come. Its last token may have merged with the new text.
    const auto common_end = std::ranges::mismatch(foreseen.prompt, request.prompt).in1;
    return foreseen.owner == request.owner && foreseen.prompt.end() - common_end <= 1;
  });
  // The map's node comes first, so that the engine never has a request whose task is gone.
  std::map<RequestId, Running> made;
  auto node = made.extract(made.emplace(RequestId{}, Running{entry, entry->job, std::move(task)}).first);
  node.key() = engine_.submit(std::move(request));
  running_.insert(std::move(node));
}

void EngineThread::start(EntryPlace entry) {
  const std::shared_ptr<Job> job = entry->job;  // so that it does not end under the lock
  std::vector<std::unique_ptr<Task>> tasks = job->take_tasks();
  size_t started = 0;
  const bool has_started_all = finds_memory_for([&] {
    // What the pre-encoding has done so far stays in the cache, and it resumes from there.
    if (pre_encoding_) engine_.cancel(*std::exchange(pre_encoding_, {}));
    for (; started < tasks.size(); ++started) start(entry, std::move(tasks[started]));
  });
  if (has_started_all) return;
  const size_t unstarted = tasks.size() - started;
  tasks.clear();
  job->give_up();
  const std::lock_guard lock(mutex_);
  count_ended(entry, unstarted);
}

void EngineThread::take_turns_with_pre_encoding() {
  if (pre_encoding_) return;
  while (pre_encodings_.size() > kMostPreEncodings) {
    pre_encodings_.erase(std::ranges::max_element(pre_encodings_, {}, [&](const Request& request) {
      return std::ranges::count(pre_encodings_, tenant_of(request), tenant_of);
    }));
  }
  if (running_.empty() && !pre_encodings_.empty()) pre_encoding_ = engine_.submit(pre_encodings_.front());
}

// Under the lock.
void EngineThread::count_ended(EntryPlace entry, size_t tasks) {
  entry->unfinished -= tasks;
  if (entry->unfinished == 0) entries_.erase(entry);
}

void EngineThread::record(const std::vector<Outcome>& outcomes) {
  const std::lock_guard lock(mutex_);
  for (const Outcome& outcome : outcomes) {
    const auto running = running_.find(outcome.request);
    if (running == running_.end()) {
      status_.pre_encoded_tokens += outcome.computed_prompt_tokens;
      if (pre_encoding_ == outcome.request) {
        pre_encoding_.reset();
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
  publish();
}

// Under the lock.
void EngineThread::publish() {
  status_.load = engine_.load();
  for (Entry& entry : entries_) entry.status.request.reset();
  for (const auto& [id, running] : running_) {
    const std::optional<RequestProgress> progress = engine_.progress(id);
    if (progress && !running.entry->status.request)
      running.entry->status = {running.job->prompt_tokens(), id, *progress};
  }
  finds_memory_for([this] {
    status_.step_counts = engine_.step_counts();
    pre_encoders_.clear();
    for (const Request& request : pre_encodings_) pre_encoders_.insert(request.owner.tenant);
  });
}

void EngineThread::step() {
  for (const auto& [id, running] : running_) {
    if (running.entry->is_cancelled) engine_.cancel(id);
  }
  // The status comes first, so that a client that has its reply finds it counted.
  const std::vector<Outcome> outcomes = engine_.step();
  record(outcomes);
  for (const Outcome& outcome : outcomes) {
    const auto ended = running_.extract(outcome.request);
    if (ended && !finds_memory_for([&] { ended.mapped().task->end(outcome); })) ended.mapped().job->give_up();
  }
}

void EngineThread::run() {
  for (Mail mail = await_mail(); !mail.stop; mail = await_mail()) {
    finds_memory_for([&] { std::ranges::move(mail.pre_encodings, std::back_inserter(pre_encodings_)); });
    for (const EntryPlace entry : mail.arrivals) start(entry);
    for (auto& errand : mail.errands) errand();
    if (!finds_memory_for([this] { take_turns_with_pre_encoding(); })) pre_encodings_.clear();
    if (engine_.is_idle() || !mail.may_step || finds_memory_for([this] { step(); })) continue;

    // Not even the outcomes found room. The clients need not wait for that, and free some memory as they leave.
    for (const auto& [id, running] : running_) running.job->give_up();
  }
}

}  // namespace samovar
