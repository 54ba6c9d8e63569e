#include "runtime/pool/model_pool.h"

#include <algorithm>

#include "base/platform.h"
#include "runtime/pool/queue_limit.h"

namespace samovar {
namespace {

// A lease shares one. The action takes the pool's lock, so it is set last, when nothing can throw under that any more.
struct LeaseEnd {
  ~LeaseEnd() {
    if (action) action();
  }

  std::function<void()> action;
};

}  // namespace

SharedMemory SharedMemory::measure(const ModelOptions& options) {
  SharedMemory shared{.program = resident_memory(), .devices = options.device};
  shared.budget = options.memory.budget.value_or(available_memory() + shared.program);
  shared.devices.see_devices();
  return shared;
}

ModelOptions SharedMemory::applied_to(ModelOptions options) const {
  options.memory.budget = budget;
  options.memory.program = program;
  options.device.seen = devices.seen;
  return options;
}

ModelPool::ModelPool(PoolOptions options, Storage& storage) : options_(std::move(options)), storage_(storage) {
  for (OfferedModel& offered : options_.catalog.models) {
    Entry& entry = entries_.emplace_back();
    if (!offered.facts) {
      entry.opened = offered.open(offered);
      offered.facts = ModelFacts::of(entry.opened->model());
    }
    entry.offered = offered;
    entry.file_stamps = offered.file_stamps();
  }
  loader_ = std::thread([this] { run(); });
}

ModelPool::~ModelPool() {
  {
    const std::lock_guard lock(mutex_);
    stops_ = true;
  }
  has_news_.notify_all();
  loader_.join();
  // A job may hold a lease, so the engines end while the entries are whole.
  for (Entry& entry : entries_) {
    if (entry.loaded) entry.loaded->stop();
  }
}

size_t ModelPool::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

// It is size() for a model that is new.
size_t ModelPool::place_of(const OfferedModel& offered) const {
  const auto name_of = [](const Entry& entry) -> const std::string& { return entry.offered.name; };
  return std::ranges::find(entries_, offered.name, name_of) - entries_.begin();
}

size_t ModelPool::find(const std::optional<std::string>& name, Capability needed) const {
  const std::lock_guard lock(mutex_);
  return place_of(options_.catalog.choose(name == "" ? std::nullopt : name, needed));
}

size_t ModelPool::find_exactly(const std::optional<std::string>& name) const {
  const std::lock_guard lock(mutex_);
  return place_of(options_.catalog.choose_exactly(name == "" ? std::nullopt : name));
}

void ModelPool::load_first_models() {
  std::vector<size_t> places;
  {
    const std::lock_guard lock(mutex_);
    for (const OfferedModel& offered : options_.catalog.models) {
      if (offered.loads_at_start) places.push_back(place_of(offered));
    }
  }
  for (const size_t place : places) acquire(place, {}, wait_for_event);
}

ModelPool::Ticket ModelPool::Entry::first_ticket() const {
  Ticket first = order.value_or(UINT64_MAX);
  for (const Waiter* waiter : waiters) first = std::min(first, waiter->ticket);
  return first;
}

void ModelPool::order_loading(Entry& entry) {
  if (!entry.order) entry.order = next_ticket_++;
  has_news_.notify_all();
}

ModelLease ModelPool::lease_for_request(Entry& entry, Ticket ticket) {
  const auto end = std::make_shared<LeaseEnd>();
  std::function<void()> action = [this, &entry, ticket] {
    const std::lock_guard lock(mutex_);
    entry.requests.erase(ticket);
    entry.idle_since = Clock::now();
    has_news_.notify_all();
  };
  entry.requests[ticket].reset();
  entry.last_asked = Clock::now();
  end->action = std::move(action);
  return {end, entry.loaded.get()};
}

ModelLease ModelPool::lease_for_glance(Entry& entry) {
  const auto end = std::make_shared<LeaseEnd>();
  end->action = [this, &entry] {
    const std::lock_guard lock(mutex_);
    if (--entry.glances == 0) has_news_.notify_all();
  };
  ++entry.glances;
  return {end, entry.loaded.get()};
}

// Returns whether it has found a new one.
bool ModelPool::find_defect(Entry& entry) {
  if (!entry.is_awake() || entry.reason_to_unload) return false;
  if (entry.loaded->model().is_overwritten()) {
    entry.reason_to_unload = "whose file was overwritten";
  } else if (entry.loaded->has_broken_down()) {
    entry.reason_to_unload = "whose engine has failed";
  } else {
    return false;
  }
  entry.is_in_doubt = true;
  has_news_.notify_all();
  return true;
}

void ModelPool::await_permit(Entry& entry, Waiter& waiter, const std::function<void(const WakeEvent&)>& wait,
                             Lock& lock) {
  waiter.wakeup.reset();
  entry.waiters.push_back(&waiter);
  has_news_.notify_all();
  lock.unlock();
  try {
    wait(waiter.wakeup);
  } catch (...) {
    lock.lock();
    entry.waiters.remove(&waiter);
    entry.requests.erase(waiter.ticket);
    has_news_.notify_all();
    throw;
  }
  lock.lock();
  if (waiter.failure) std::rethrow_exception(waiter.failure);
}

ModelLease ModelPool::acquire(size_t place, TenantId tenant, const std::function<void(const WakeEvent&)>& wait,
                              bool may_load) {
  Lock lock(mutex_);
  Entry& entry = entries_.at(place);
  const bool is_meant_to_run = entry.is_wanted() || (entry.loaded && !entry.reason_to_unload && !entry.is_making_room);
  if (!may_load && !is_meant_to_run) {
    throw RequestError(
        RequestError::Kind::invalid,
        fmt::format("{} is not loaded, and this request may not load it. Use POST /models/load.", entry.offered.name));
  }
  find_defect(entry);
  const Ticket ticket = next_ticket_++;
  if (entry.takes_requests()) return lease_for_request(entry, ticket);

  std::map<TenantId, size_t> waiting;
  for (const Waiter* other : entry.waiters) ++waiting[other->tenant];
  require_room_in_queue(entry.offered.options.parallel + options_.longest_queue, waiting, tenant);
  Waiter waiter{ticket, tenant};
  // It waits again if it was busy with a slow client for so long that the promise of a lease has lapsed.
  while (!entry.requests.contains(ticket)) await_permit(entry, waiter, wait, lock);
  return lease_for_request(entry, ticket);
}

ModelLease ModelPool::renew(const LoadedModel& model) {
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.loaded.get() == &model && entry.allows_glances()) return lease_for_glance(entry);
  }
  return nullptr;
}

bool ModelPool::load(size_t place, Clock::time_point deadline) {
  Lock lock(mutex_);
  Entry& entry = entries_.at(place);
  find_defect(entry);
  if (entry.takes_requests() || entry.order) return false;
  entry.failure.clear();
  order_loading(entry);
  has_news_.wait_until(lock, deadline, [&] { return !entry.order; });
  return true;
}

// Requests that wait for the model are still served: it is loaded for them, and then unloaded.
bool ModelPool::unload(size_t place, Clock::time_point deadline) {
  Lock lock(mutex_);
  Entry& entry = entries_.at(place);
  if (!entry.loaded && !entry.is_wanted()) return false;
  entry.order.reset();
  entry.reason_to_unload = "as asked";
  has_news_.notify_all();
  has_news_.wait_until(lock, deadline, [&] { return !entry.reason_to_unload && !entry.is_being_freed; });
  return true;
}

void ModelPool::adopt(const OfferedModel& offered) {
  const size_t place = place_of(offered);
  if (place == entries_.size()) entries_.emplace_back();
  Entry& entry = entries_[place];
  const bool has_changed = offered.path != entry.offered.path || offered.preset != entry.offered.preset;
  if (has_changed && (entry.loaded || entry.is_wanted())) entry.reason_to_unload = "whose settings have changed";
  const std::optional<ModelFacts> known = std::exchange(entry.offered, offered).facts;
  if (!has_changed && entry.loaded) entry.offered.facts = known;
  if (has_changed) entry.failure.clear();
  if (has_changed && offered.loads_at_start) order_loading(entry);
}

void ModelPool::reload_catalog() {
  if (!is_router()) return;
  const std::lock_guard only_reloader(reload_mutex_);
  Catalog catalog = options_.read_catalog();
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) {
    if (std::ranges::count(catalog.models, entry.offered.name, &OfferedModel::name) > 0) continue;
    if (entry.loaded || entry.is_wanted()) entry.reason_to_unload = "which is no longer offered";
    entry.order.reset();
  }
  for (const OfferedModel& offered : catalog.models) adopt(offered);
  options_.catalog = std::move(catalog);
  has_news_.notify_all();
}

ModelPool::Glance ModelPool::glance(size_t place) {
  Glance glance;  // ends after the lock
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(place);
  glance = {.name = entry.offered.name,
            .aliases = entry.offered.aliases,
            .tags = entry.offered.tags,
            .facts = entry.offered.facts.value(),
            .failure = entry.failure,
            .waiting = entry.waiters.size()};
  if (entry.allows_glances()) {
    glance.status = ModelStatus::loaded;
    glance.lease = lease_for_glance(entry);
  } else if (entry.is_wanted()) {
    glance.status = ModelStatus::loading;
  } else if (entry.loaded && !entry.is_awake()) {
    glance.status = ModelStatus::sleeping;
    glance.sleeper = entry.loaded;
  }
  return glance;
}

std::vector<ModelPool::Glance> ModelPool::glance_at_catalog() {
  std::vector<size_t> places;
  {
    const std::lock_guard lock(mutex_);
    for (const OfferedModel& offered : options_.catalog.models) places.push_back(place_of(offered));
  }
  std::vector<Glance> glances;
  glances.reserve(places.size());
  for (const size_t place : places) glances.push_back(glance(place));
  return glances;
}

}  // namespace samovar
