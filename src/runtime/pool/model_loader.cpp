// The pool's own thread. Each turn of its loop does one thing, such as to open, start or unload a model, and then looks
// at all models anew. It never waits for one model while another could go on.
#include <algorithm>
#include <system_error>

#include "base/log.h"
#include "base/transient_error.h"
#include "runtime/pool/model_pool.h"

namespace samovar {
namespace {

constexpr std::chrono::seconds kTimeToTakeLease{1};
constexpr std::chrono::milliseconds kUnremarkableWait{100};
constexpr std::chrono::milliseconds kRestWithoutMemory{100};

// A sleeping model has no plan here: it holds none of the budget, but counts as loaded.
bool fits_beside(const MemoryPlan& newcomer, const std::vector<const MemoryPlan*>& others, size_t most_loaded) {
  if (most_loaded != 0 && others.size() >= most_loaded) return false;
  uint64_t held = newcomer.program + newcomer.most_held();
  uint64_t on_device = newcomer.device.with(newcomer.limits.pages);
  bool is_alone = true;
  for (const MemoryPlan* other : others) {
    if (other == nullptr) continue;
    is_alone = false;
    held += other->most_held();
    if (newcomer.offload.device) on_device += other->device.with(other->limits.pages);
  }
  return is_alone || (held <= newcomer.budget && on_device <= newcomer.offload.budget);
}

// A file that is half written over an older one may have a sound header, and the weights of two models.
bool is_being_written(const Model& model) {
  const auto has_such_a_file = [](const Checkpoint* checkpoint) {
    return checkpoint != nullptr && std::ranges::any_of(checkpoint->files(), &MappedFile::is_being_written);
  };
  return has_such_a_file(&model.checkpoint()) || has_such_a_file(model.draft_checkpoint());
}

}  // namespace

bool ModelPool::Claim::any_takes(std::span<const Claim> claims, const Entry& leaver) {
  return std::ranges::any_of(claims,
                             [&](const Claim& claim) { return std::ranges::count(claim.leavers, &leaver) > 0; });
}

void ModelPool::answer_waiters(Entry& entry, const std::exception_ptr& failure) {
  for (; !entry.waiters.empty(); entry.waiters.pop_front()) {
    Waiter& waiter = *entry.waiters.front();
    if (!failure) entry.requests[waiter.ticket] = Clock::now() + kTimeToTakeLease;
    waiter.failure = failure;
    waiter.wakeup.set();
  }
  // A model that must leave at once is loaded again for the order.
  if (failure || !entry.reason_to_unload) entry.order.reset();
  has_news_.notify_all();
}

// It may wait for the disk cache. The tokenizer and the template stay for whoever still shares the model.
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
  entry.is_making_room = false;
  entry.is_being_freed = true;
  free_engine(entry, *unloaded, lock);
  lock.unlock();
  unloaded.reset();
  lock.lock();
  entry.is_being_freed = false;
  has_news_.notify_all();
}

// Unloads one model that is due, or puts it to sleep. False if there is none.
bool ModelPool::retire_one(Lock& lock) {
  const Clock::time_point now = Clock::now();
  for (Entry& entry : entries_) {
    std::erase_if(entry.requests, [&](const auto& request) { return request.second && *request.second <= now; });
    if (!entry.loaded || entry.is_in_use()) continue;
    if (entry.reason_to_unload) {
      unload_now(entry, lock);
      return true;
    }
    if (entry.takes_requests() && entry.offered.longest_idle && entry.idle_since + *entry.offered.longest_idle <= now) {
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
    for (const auto& [ticket, lapse] : entry.requests) next = std::min(next, lapse.value_or(next));
    next = std::min(next, entry.time_to_remark.value_or(next));
    if (entry.takes_requests() && !entry.is_in_use() && entry.offered.longest_idle)
      next = std::min(next, entry.idle_since + *entry.offered.longest_idle);
  }
  return next;
}

// Once the leavers have gone, the newcomer must fit both at once and after the claims of earlier ones are met.
bool ModelPool::has_room(const Entry& entry, std::span<Entry* const> leavers, std::span<const Claim> claims) const {
  std::vector<const MemoryPlan*> now;
  std::vector<const MemoryPlan*> later;
  for (const Entry& other : entries_) {
    if (!other.loaded || std::ranges::count(leavers, &other) > 0) continue;
    now.push_back(other.is_awake() ? &other.loaded->model().memory() : nullptr);
    if (!Claim::any_takes(claims, other)) later.push_back(now.back());
  }
  for (const Claim& claim : claims) later.push_back(&claim.entry->newcomer->model().memory());
  const MemoryPlan& memory = entry.newcomer->model().memory();
  return fits_beside(memory, now, most_loaded()) && fits_beside(memory, later, most_loaded());
}

// The models that must go, which may be none. Nothing if there is no room before earlier claims are met.
std::optional<std::vector<ModelPool::Entry*>> ModelPool::leavers_for(const Entry& entry,
                                                                     std::span<const Claim> claims) {
  std::vector<Entry*> leavers;
  for (Entry& other : entries_) {
    if (other.loaded && !Claim::any_takes(claims, other)) leavers.push_back(&other);
  }
  if (!has_room(entry, leavers, claims)) return std::nullopt;

  // Beginning with the one that has the best reason to stay, each stays if that leaves room.
  std::ranges::sort(leavers, std::greater(), [ticket = entry.first_ticket()](const Entry* other) {
    return std::tuple(other->is_awake(), other->is_busy(), !other->reason_to_unload, other->has_request_before(ticket),
                      !other->is_making_room, other->last_asked);
  });
  for (Entry* const other : std::vector(leavers)) {
    std::erase(leavers, other);
    if (!has_room(entry, leavers, claims)) leavers.push_back(other);
  }
  return leavers;
}

// Another program may have taken memory. What the loaded models hold for certain still counts as free, since they can
// leave.
void ModelPool::see_devices_anew() {
  if (!options_.shared) return;
  DeviceOptions& devices = options_.shared->devices;
  if (!std::exchange(devices.seen, {})) return;
  devices.see_devices();
  for (DeviceInfo& seen : devices.seen.value().devices) {
    for (const Entry& entry : entries_) {
      if (entry.is_awake() && entry.loaded->model().offload().device_name() == seen.name())
        seen.free_memory = std::min(seen.free_memory + entry.loaded->model().memory().device.weights, seen.memory);
    }
  }
}

std::shared_ptr<LoadedModel> ModelPool::open(Entry& entry, Lock& lock) {
  if (std::exchange(device_has_failed_, false)) see_devices_anew();
  OfferedModel offered = entry.offered;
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
  entry.file_stamps.clear();  // closing a file leaves its stamp as it is, so it has to be examined again
  fail_for_now("A file of {} is still being written. Try again shortly.", offered.name);
}

void ModelPool::admit(Entry& entry, Lock& lock) {
  if (!entry.opened && entry.failure.empty()) log_info("Loading {}.", entry.offered.name);
  std::shared_ptr<LoadedModel> model = entry.opened ? std::move(entry.opened) : open(entry, lock);
  lock.unlock();
  model->attach(storage_);
  lock.lock();
  entry.newcomer = std::move(model);
  entry.time_to_remark = Clock::now() + kUnremarkableWait;
}

void ModelPool::start(Entry& entry, Lock& lock) {
  std::shared_ptr<LoadedModel> loaded = std::move(entry.newcomer);
  const Model& model = loaded->model();
  if (model.is_overwritten()) return;  // while it waited for room; it is opened anew
  ModelFacts facts = ModelFacts::of(model);
  lock.unlock();
  loaded->start(model.options().parallel + options_.longest_queue);
  lock.lock();
  if (!entry.reason_to_unload) entry.offered.facts = std::move(facts);
  entry.loaded = std::move(loaded);
  entry.is_started = true;
  entry.last_asked = entry.idle_since = Clock::now();
  entry.is_in_doubt = false;
  entry.failure.clear();
  answer_waiters(entry, nullptr);
}

// Finds out whether a model that nobody wants could be opened.
void ModelPool::probe(Entry& entry, Lock& lock) {
  open(entry, lock);
  entry.is_in_doubt = false;
  entry.failure.clear();
  has_news_.notify_all();
}

// A step that fails leaves its cause with the entry, and with all who wait for it.
void ModelPool::attempt(void (ModelPool::*step)(Entry&, Lock&), Entry& entry, Lock& lock) {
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
    // A request logs the failure itself.
    if (entry.waiters.empty() && entry.failure != error.what()) log_line(LogLevel::error, error.what());
    entry.failure = error.what();
    entry.failed_at = Clock::now();
    entry.is_in_doubt = false;
    answer_waiters(entry, std::current_exception());
  }
}

// Takes a wanted model one step further. False if it has to wait; it may then have added a claim.
bool ModelPool::advance(Entry& entry, std::vector<Claim>& claims, Lock& lock) {
  if (entry.is_awake()) {
    if (entry.reason_to_unload || Claim::any_takes(claims, entry)) return false;
    entry.is_making_room = false;
    answer_waiters(entry, nullptr);
    return true;
  }
  if (entry.loaded) {  // it has slept, and is opened anew, since its file or the free memory may differ
    unload_now(entry, lock);
    return true;
  }
  if (!entry.newcomer) {
    attempt(&ModelPool::admit, entry, lock);
    return true;
  }
  std::optional<std::vector<Entry*>> leavers = leavers_for(entry, claims);
  if (leavers && leavers->empty()) {
    attempt(&ModelPool::start, entry, lock);
    return true;
  }
  if (leavers && std::ranges::none_of(*leavers, &Entry::is_in_use)) {
    unload_now(*leavers->back(), lock);
    return true;
  }
  if (entry.time_to_remark && *entry.time_to_remark <= Clock::now()) {
    entry.time_to_remark.reset();
    const Entry& holder = *(leavers ? *leavers : claims.front().leavers).front();
    log_info("Loading {} waits for the requests of {} to finish.", entry.offered.name, holder.offered.name);
  }
  const auto has_earlier_request = [&](const Entry* leaver) {
    return leaver->has_request_before(entry.first_ticket());
  };
  if (leavers && std::ranges::none_of(*leavers, has_earlier_request)) claims.push_back({&entry, std::move(*leavers)});
  return false;
}

// Advances the first that can be, in the order in which they were asked for. False if all have to wait.
bool ModelPool::advance_wanted(Lock& lock) {
  std::vector<Entry*> wanted;
  for (Entry& entry : entries_) {
    if (!entry.is_wanted()) entry.newcomer.reset();
    if (!entry.newcomer) entry.time_to_remark.reset();
    if (entry.is_wanted()) {
      wanted.push_back(&entry);
    } else if (!entry.loaded && entry.reason_to_unload) {
      entry.reason_to_unload.reset();
      has_news_.notify_all();
    }
  }
  std::ranges::sort(wanted, {}, &Entry::first_ticket);
  std::vector<Claim> claims;
  for (Entry* entry : wanted) {
    if (advance(*entry, claims, lock)) return true;
  }
  for (Entry& entry : entries_) entry.is_making_room = Claim::any_takes(claims, entry);
  return false;
}

bool ModelPool::probe_one(Lock& lock) {
  for (Entry& entry : entries_) {
    if (!entry.is_in_doubt || entry.is_awake() || entry.is_wanted()) continue;
    attempt(&ModelPool::probe, entry, lock);
    return true;
  }
  return false;
}

void ModelPool::run() {
  Lock lock(mutex_);
  while (!stops_) {
    try {
      if (!retire_one(lock) && !advance_wanted(lock) && !probe_one(lock)) has_news_.wait_until(lock, next_deadline());
    } catch (const std::bad_alloc&) {
      if (!lock.owns_lock()) lock.lock();
      has_news_.wait_for(lock, kRestWithoutMemory);
    }
  }
}

}  // namespace samovar
