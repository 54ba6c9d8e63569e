// The pool's loader thread. Each iteration of its loop does one thing, such as opening, starting or unloading a model,
// and then looks at all models again. It never waits for one model while another could make progress.
#include <algorithm>
#include <system_error>

#include "base/log.h"
#include "base/transient_error.h"
#include "runtime/pool/model_pool.h"

namespace samovar {
namespace {

// How long a loaded model stays reserved for a woken waiter that has not taken its lease yet.
constexpr std::chrono::seconds kTimeToTakeLease{1};
constexpr std::chrono::milliseconds kWaitBeforeLogging{100};
constexpr std::chrono::milliseconds kOutOfMemoryBackoff{100};

// Whether `pending` fits in memory next to `others`. A null plan stands for a sleeping model, which takes no memory but
// counts towards `max_loaded`.
bool fits_beside(const MemoryPlan& pending, const std::vector<const MemoryPlan*>& others, size_t max_loaded) {
  if (max_loaded != 0 && others.size() >= max_loaded) return false;
  uint64_t held = pending.program + pending.peak_host_bytes();
  std::vector<const MemoryPlan*> awake = others;
  std::erase(awake, nullptr);
  for (const MemoryPlan* other : awake) held += other->peak_host_bytes();
  const auto has_room_on = [&](const GpuMemory& own) {
    uint64_t on_gpu = own.use.with(pending.limits.pages);
    for (const MemoryPlan* other : awake) on_gpu += other->use_on(own.gpu.name()).with(other->limits.pages);
    return on_gpu <= own.gpu.budget;
  };
  return awake.empty() || (held <= pending.budget && std::ranges::all_of(pending.gpus, has_room_on));
}

// A file that is being overwritten may have a valid header, and a mix of two models' weights.
bool is_being_written(const Model& model) {
  return std::ranges::any_of(model.checkpoints(), [](const Checkpoint* checkpoint) {
    return std::ranges::any_of(checkpoint->files(), &MappedFile::is_being_written);
  });
}

}  // namespace

bool ModelPool::Eviction::any_evicts(std::span<const Eviction> evictions, const Entry& victim) {
  return std::ranges::any_of(
      evictions, [&](const Eviction& eviction) { return std::ranges::count(eviction.victims, &victim) > 0; });
}

void ModelPool::wake_waiters(Entry& entry, const std::exception_ptr& failure) {
  for (; !entry.waiters.empty(); entry.waiters.pop_front()) {
    Waiter& waiter = *entry.waiters.front();
    if (!failure) entry.requests[waiter.ticket] = Clock::now() + kTimeToTakeLease;
    waiter.failure = failure;
    waiter.wakeup.set();
  }
  // If the model is already marked for unloading, the scheduled load stays, so that the model is loaded again
  // afterwards.
  if (failure || !entry.reason_to_unload) entry.load_ticket.reset();
  state_changed_.notify_all();
}

// May wait for the disk cache. The tokenizer and the chat template stay alive for whoever still holds the model.
void ModelPool::free_engine(Entry& entry, LoadedModel& model, Lock& lock) {
  if (std::exchange(entry.is_started, false) && model.has_broken_down()) device_has_failed_ = true;
  lock.unlock();
  model.stop();
  for (const auto& file : model.model().checkpoint().files()) file->release(file->bytes());
  lock.lock();
}

void ModelPool::unload_now(Entry& entry, Lock& lock) {
  if (entry.reason_to_unload || entry.is_awake())
    log_info("Unloading {}, {}.", entry.offered.name, entry.reason_to_unload.value_or("to make room"));
  std::shared_ptr<LoadedModel> unloaded = std::move(entry.loaded);
  entry.reason_to_unload.reset();
  entry.is_draining = false;
  entry.is_being_freed = true;
  free_engine(entry, *unloaded, lock);
  lock.unlock();
  unloaded.reset();
  lock.lock();
  entry.is_being_freed = false;
  state_changed_.notify_all();
}

// Drops expired reservations, and unloads one model that is marked for it or puts one idle model to sleep. False if no
// model is due.
bool ModelPool::unload_or_sleep_one(Lock& lock) {
  const Clock::time_point now = Clock::now();
  for (Entry& entry : entries_) {
    std::erase_if(entry.requests, [&](const auto& request) { return request.second && *request.second <= now; });
    if (!entry.loaded || entry.is_in_use()) continue;
    if (entry.reason_to_unload) {
      unload_now(entry, lock);
      return true;
    }
    if (entry.takes_requests() && entry.offered.sleep_after && entry.idle_since + *entry.offered.sleep_after <= now) {
      log_info("{} is idle, and sleeps until its next request.", entry.offered.name);
      free_engine(entry, *entry.loaded, lock);
      return true;
    }
  }
  return false;
}

Clock::time_point ModelPool::next_deadline() const {
  Clock::time_point next = Clock::time_point::max();
  for (const Entry& entry : entries_) {
    for (const auto& [ticket, expiry] : entry.requests) next = std::min(next, expiry.value_or(next));
    next = std::min(next, entry.log_wait_at.value_or(next));
    if (entry.takes_requests() && !entry.is_in_use() && entry.offered.sleep_after)
      next = std::min(next, entry.idle_since + *entry.offered.sleep_after);
  }
  return next;
}

// Whether the pending model fits once `victims` are unloaded: both right away, and after the earlier `evictions` have
// been carried out and their models loaded.
bool ModelPool::has_room(const Entry& entry, std::span<Entry* const> victims,
                         std::span<const Eviction> evictions) const {
  std::vector<const MemoryPlan*> now;
  std::vector<const MemoryPlan*> later;
  for (const Entry& other : entries_) {
    if (!other.loaded || std::ranges::count(victims, &other) > 0) continue;
    now.push_back(other.is_awake() ? &other.loaded->model().memory() : nullptr);
    if (!Eviction::any_evicts(evictions, other)) later.push_back(now.back());
  }
  for (const Eviction& eviction : evictions) later.push_back(&eviction.entry->pending->model().memory());
  const MemoryPlan& memory = entry.pending->model().memory();
  return fits_beside(memory, now, max_loaded()) && fits_beside(memory, later, max_loaded());
}

// The models to unload so that the pending model fits; an empty list if it fits already. Returns nullopt if it cannot
// fit until the earlier `evictions` have been carried out.
std::optional<std::vector<ModelPool::Entry*>> ModelPool::choose_victims(const Entry& entry,
                                                                        std::span<const Eviction> evictions) {
  std::vector<Entry*> victims;
  for (Entry& other : entries_) {
    if (other.loaded && !Eviction::any_evicts(evictions, other)) victims.push_back(&other);
  }
  if (!has_room(entry, victims, evictions)) return std::nullopt;

  // Start with all as victims. Then spare each one that leaves enough room, in order of their reasons to stay.
  std::ranges::sort(victims, std::greater(), [ticket = entry.first_ticket()](const Entry* other) {
    return std::tuple(other->is_awake(), other->is_busy(), !other->reason_to_unload, other->has_request_before(ticket),
                      !other->is_draining, other->last_requested);
  });
  for (Entry* const other : std::vector(victims)) {
    std::erase(victims, other);
    if (!has_room(entry, victims, evictions)) victims.push_back(other);
  }
  return victims;
}

// Measures free GPU memory again after a device failure, since another program may have taken some. The weights of the
// loaded models count as free, because those models can be evicted.
void ModelPool::refresh_devices() {
  if (!options_.shared) return;
  DeviceOptions& devices = options_.shared->devices;
  if (!std::exchange(devices.seen, {})) return;
  devices.snapshot_devices();
  for (DeviceInfo& seen : devices.seen.value().devices) {
    for (const Entry& entry : entries_) {
      if (!entry.is_awake()) continue;
      const uint64_t weights = entry.loaded->model().memory().use_on(seen.name()).weights;
      seen.free_memory = std::min(seen.free_memory + weights, seen.memory);
    }
  }
}

std::shared_ptr<LoadedModel> ModelPool::open(Entry& entry, Lock& lock) {
  if (std::exchange(device_has_failed_, false)) refresh_devices();
  CatalogEntry offered = entry.offered;
  if (options_.shared) offered.options = options_.shared->applied_to(offered.options);
  lock.unlock();
  std::vector<FileStamp> file_stamps = offered.file_stamps();
  lock.lock();
  entry.file_stamps = std::move(file_stamps);
  lock.unlock();
  auto model = offered.open(offered);
  const bool is_complete = is_starting_ || !is_being_written(model->model());
  lock.lock();
  if (is_complete) return model;
  entry.file_stamps.clear();  // closing a file does not change its stamp, so force another check
  fail_transient("A file of {} is still being written. Try again shortly.", offered.name);
}

void ModelPool::prepare(Entry& entry, Lock& lock) {
  if (!entry.opened && entry.failure.empty()) log_info("Loading {}.", entry.offered.name);
  std::shared_ptr<LoadedModel> model = entry.opened ? std::move(entry.opened) : open(entry, lock);
  lock.unlock();
  model->attach(storage_);
  lock.lock();
  entry.pending = std::move(model);
  entry.log_wait_at = Clock::now() + kWaitBeforeLogging;
}

void ModelPool::start(Entry& entry, Lock& lock) {
  std::shared_ptr<LoadedModel> loaded = std::move(entry.pending);
  const Model& model = loaded->model();
  if (model.is_overwritten()) return;  // changed while it waited for memory, so it will be opened again
  ModelFacts facts = ModelFacts::of(model);
  lock.unlock();
  loaded->start(model.options().parallel + options_.max_queue);
  lock.lock();
  if (!entry.reason_to_unload) entry.offered.facts = std::move(facts);
  entry.loaded = std::move(loaded);
  entry.is_started = true;
  entry.last_requested = entry.idle_since = Clock::now();
  entry.needs_check = false;
  entry.failure.clear();
  wake_waiters(entry, nullptr);
}

// For the health check: tests whether a model that no request wants can be opened.
void ModelPool::probe(Entry& entry, Lock& lock) {
  open(entry, lock);
  entry.needs_check = false;
  entry.failure.clear();
  state_changed_.notify_all();
}

// Runs one step of loading. If it fails, the error is recorded in the entry and passed to all waiters.
void ModelPool::run_load_step(void (ModelPool::*step)(Entry&, Lock&), Entry& entry, Lock& lock) {
  try {
    try {
      (this->*step)(entry, lock);
    } catch (const std::bad_alloc&) {
      throw RequestError(RequestError::Kind::busy,
                         "There is not enough free memory to load the model. Try again, or use a smaller one.");
    } catch (const TransientError& error) {
      throw RequestError(RequestError::Kind::busy, error.what());
    } catch (const std::system_error& error) {
      throw RequestError(RequestError::Kind::busy,
                         fmt::format("The system refuses what it takes to load the model ({}).", error.what()));
    }
  } catch (const std::exception& error) {
    if (!lock.owns_lock()) lock.lock();
    if (dynamic_cast<const BackendFailure*>(&error) != nullptr) device_has_failed_ = true;
    // A waiting request logs the failure itself.
    if (entry.waiters.empty() && entry.failure != error.what()) log_line(LogLevel::error, error.what());
    entry.failure = error.what();
    entry.failed_at = Clock::now();
    entry.needs_check = false;
    wake_waiters(entry, std::current_exception());
  }
}

// Takes a wanted model one step closer to running. False if it has to wait, in which case it may have added an
// eviction.
bool ModelPool::advance(Entry& entry, std::vector<Eviction>& evictions, Lock& lock) {
  if (entry.is_awake()) {
    if (entry.reason_to_unload || Eviction::any_evicts(evictions, entry)) return false;
    entry.is_draining = false;
    wake_waiters(entry, nullptr);
    return true;
  }
  if (entry.loaded) {  // asleep: open it again, since its files or the free memory may have changed
    unload_now(entry, lock);
    return true;
  }
  if (!entry.pending) {
    run_load_step(&ModelPool::prepare, entry, lock);
    return true;
  }
  std::optional<std::vector<Entry*>> victims = choose_victims(entry, evictions);
  if (victims && victims->empty()) {
    run_load_step(&ModelPool::start, entry, lock);
    return true;
  }
  if (victims && std::ranges::none_of(*victims, &Entry::is_in_use)) {
    unload_now(*victims->back(), lock);
    return true;
  }
  if (entry.log_wait_at && *entry.log_wait_at <= Clock::now()) {
    entry.log_wait_at.reset();
    const Entry& holder = *(victims ? *victims : evictions.front().victims).front();
    log_info("Loading {} waits for the requests of {} to finish.", entry.offered.name, holder.offered.name);
  }
  const auto has_earlier_request = [&](const Entry* victim) {
    return victim->has_request_before(entry.first_ticket());
  };
  if (victims && std::ranges::none_of(*victims, has_earlier_request))
    evictions.push_back({&entry, std::move(*victims)});
  return false;
}

// Advances the first wanted model that can make progress, in order of arrival. False if all have to wait.
bool ModelPool::advance_wanted(Lock& lock) {
  std::vector<Entry*> wanted;
  for (Entry& entry : entries_) {
    if (!entry.is_wanted()) entry.pending.reset();
    if (!entry.pending) entry.log_wait_at.reset();
    if (entry.is_wanted()) {
      wanted.push_back(&entry);
    } else if (!entry.loaded && entry.reason_to_unload) {
      entry.reason_to_unload.reset();
      state_changed_.notify_all();
    }
  }
  std::ranges::sort(wanted, {}, &Entry::first_ticket);
  std::vector<Eviction> evictions;
  for (Entry* entry : wanted) {
    if (advance(*entry, evictions, lock)) return true;
  }
  for (Entry& entry : entries_) entry.is_draining = Eviction::any_evicts(evictions, entry);
  return false;
}

bool ModelPool::probe_one(Lock& lock) {
  for (Entry& entry : entries_) {
    if (!entry.needs_check || entry.is_awake() || entry.is_wanted()) continue;
    run_load_step(&ModelPool::probe, entry, lock);
    return true;
  }
  return false;
}

void ModelPool::run() {
  Lock lock(mutex_);
  while (!is_stopping_) {
    try {
      if (!unload_or_sleep_one(lock) && !advance_wanted(lock) && !probe_one(lock))
        state_changed_.wait_until(lock, next_deadline());
    } catch (const std::bad_alloc&) {
      if (!lock.owns_lock()) lock.lock();
      state_changed_.wait_for(lock, kOutOfMemoryBackoff);
    }
  }
}

}  // namespace samovar
