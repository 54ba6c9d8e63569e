#include "runtime/pool/model_pool.h"

#include <algorithm>

#include "base/platform.h"
#include "runtime/pool/queue_limit.h"

namespace samovar {
namespace {

// Runs `action` when the last copy of a lease is destroyed. The action takes the pool's lock, so it must be set only
// after everything that can throw under that lock: unwinding would otherwise deadlock.
struct LeaseGuard {
  ~LeaseGuard() {
    if (action) action();
  }

  std::function<void()> action;
};

}  // namespace

SharedMemory SharedMemory::measure(const ModelOptions& options) {
  SharedMemory shared{.program = resident_memory(), .devices = options.device};
  shared.budget = options.memory.budget.value_or(available_memory() + shared.program);
  shared.devices.snapshot_devices();
  return shared;
}

ModelOptions SharedMemory::applied_to(ModelOptions options) const {
  options.memory.budget = budget;
  options.memory.program = program;
  options.device.seen = devices.seen;
  return options;
}

ModelPool::ModelPool(PoolOptions options, Storage& storage) : options_(std::move(options)), storage_(storage) {
  for (CatalogEntry& offered : options_.catalog.models) {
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
    is_stopping_ = true;
  }
  state_changed_.notify_all();
  loader_.join();
  // A job may hold a lease, whose release touches its entry. So the engines must stop before the entries are destroyed.
  for (Entry& entry : entries_) {
    if (entry.loaded) entry.loaded->stop();
  }
}

size_t ModelPool::size() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

// Returns size() for a model that has no entry yet.
size_t ModelPool::entry_index(const CatalogEntry& offered) const {
  const auto name_of = [](const Entry& entry) -> const std::string& { return entry.offered.name; };
  return std::ranges::find(entries_, offered.name, name_of) - entries_.begin();
}

size_t ModelPool::find(const std::optional<std::string>& name, Capability needed) const {
  const std::lock_guard lock(mutex_);
  return entry_index(options_.catalog.choose(name == "" ? std::nullopt : name, needed));
}

size_t ModelPool::find_exactly(const std::optional<std::string>& name) const {
  const std::lock_guard lock(mutex_);
  return entry_index(options_.catalog.choose_exactly(name == "" ? std::nullopt : name));
}

void ModelPool::load_startup_models() {
  std::vector<size_t> indices;
  {
    const std::lock_guard lock(mutex_);
    for (const CatalogEntry& offered : options_.catalog.models) {
      if (offered.loads_at_start) indices.push_back(entry_index(offered));
    }
  }
  for (const size_t index : indices) acquire(index, {}, wait_for_event);
}

ModelPool::Ticket ModelPool::Entry::first_ticket() const {
  Ticket first = load_ticket.value_or(UINT64_MAX);
  for (const Waiter* waiter : waiters) first = std::min(first, waiter->ticket);
  return first;
}

void ModelPool::schedule_load(Entry& entry) {
  if (!entry.load_ticket) entry.load_ticket = next_ticket_++;
  state_changed_.notify_all();
}

ModelLease ModelPool::make_request_lease(Entry& entry, Ticket ticket) {
  const auto guard = std::make_shared<LeaseGuard>();
  std::function<void()> action = [this, &entry, ticket] {
    const std::lock_guard lock(mutex_);
    entry.requests.erase(ticket);
    entry.idle_since = Clock::now();
    state_changed_.notify_all();
  };
  entry.requests[ticket].reset();
  entry.last_requested = Clock::now();
  guard->action = std::move(action);
  return {guard, entry.loaded.get()};
}

ModelLease ModelPool::make_passive_lease(Entry& entry) {
  const auto guard = std::make_shared<LeaseGuard>();
  guard->action = [this, &entry] {
    const std::lock_guard lock(mutex_);
    if (--entry.passive_leases == 0) state_changed_.notify_all();
  };
  ++entry.passive_leases;
  return {guard, entry.loaded.get()};
}

// Marks a running model for unloading if its file was overwritten or its engine has failed. True if this call marked
// it.
bool ModelPool::detect_defect(Entry& entry) {
  if (!entry.is_awake() || entry.reason_to_unload) return false;
  if (entry.loaded->model().is_overwritten()) {
    entry.reason_to_unload = "whose file was overwritten";
  } else if (entry.loaded->has_broken_down()) {
    entry.reason_to_unload = "whose engine has failed";
  } else {
    return false;
  }
  entry.needs_check = true;
  state_changed_.notify_all();
  return true;
}

void ModelPool::wait_for_load(Entry& entry, Waiter& waiter, const std::function<void(const WakeEvent&)>& wait,
                              Lock& lock) {
  waiter.wakeup.reset();
  entry.waiters.push_back(&waiter);
  state_changed_.notify_all();
  lock.unlock();
  try {
    wait(waiter.wakeup);
  } catch (...) {
    lock.lock();
    entry.waiters.remove(&waiter);
    entry.requests.erase(waiter.ticket);
    state_changed_.notify_all();
    throw;
  }
  lock.lock();
  if (waiter.failure) std::rethrow_exception(waiter.failure);
}

ModelLease ModelPool::acquire(size_t index, TenantId tenant, const std::function<void(const WakeEvent&)>& wait,
                              bool may_load) {
  Lock lock(mutex_);
  Entry& entry = entries_.at(index);
  const bool is_meant_to_run = entry.is_wanted() || (entry.loaded && !entry.reason_to_unload && !entry.is_draining);
  if (!may_load && !is_meant_to_run) {
    throw RequestError(
        RequestError::Kind::invalid,
        fmt::format("{} is not loaded, and this request may not load it. Use POST /models/load.", entry.offered.name));
  }
  detect_defect(entry);
  const Ticket ticket = next_ticket_++;
  if (entry.takes_requests()) return make_request_lease(entry, ticket);

  std::map<TenantId, size_t> waiting;
  for (const Waiter* other : entry.waiters) ++waiting[other->tenant];
  require_room_in_queue(entry.offered.options.parallel + options_.max_queue, waiting, tenant);
  Waiter waiter{ticket, tenant};
  // Waits again if the reservation has expired, which happens when `wait` is held up by a slow client.
  while (!entry.requests.contains(ticket)) wait_for_load(entry, waiter, wait, lock);
  return make_request_lease(entry, ticket);
}

ModelLease ModelPool::try_passive_lease(const LoadedModel& model) {
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.loaded.get() == &model && entry.allows_passive_lease()) return make_passive_lease(entry);
  }
  return nullptr;
}

bool ModelPool::load(size_t index, Clock::time_point deadline) {
  Lock lock(mutex_);
  Entry& entry = entries_.at(index);
  detect_defect(entry);
  if (entry.takes_requests() || entry.load_ticket) return false;
  entry.failure.clear();
  schedule_load(entry);
  state_changed_.wait_until(lock, deadline, [&] { return !entry.load_ticket; });
  return true;
}

// Requests that wait for the model are still served: it is loaded for them, and then unloaded.
bool ModelPool::unload(size_t index, Clock::time_point deadline) {
  Lock lock(mutex_);
  Entry& entry = entries_.at(index);
  if (!entry.loaded && !entry.is_wanted()) return false;
  entry.load_ticket.reset();
  entry.reason_to_unload = "as asked";
  state_changed_.notify_all();
  state_changed_.wait_until(lock, deadline, [&] { return !entry.reason_to_unload && !entry.is_being_freed; });
  return true;
}

// Adds or updates the entry of a model from a reloaded catalog. A model whose path or preset has changed is unloaded.
void ModelPool::update_entry(const CatalogEntry& offered) {
  const size_t index = entry_index(offered);
  if (index == entries_.size()) entries_.emplace_back();
  Entry& entry = entries_[index];
  const bool has_changed = offered.path != entry.offered.path || offered.preset != entry.offered.preset;
  if (has_changed && (entry.loaded || entry.is_wanted())) entry.reason_to_unload = "whose settings have changed";
  const std::optional<ModelFacts> known = std::exchange(entry.offered, offered).facts;
  if (!has_changed && entry.loaded) entry.offered.facts = known;
  if (has_changed) entry.failure.clear();
  if (has_changed && offered.loads_at_start) schedule_load(entry);
}

void ModelPool::reload_catalog() {
  if (!is_router()) return;
  const std::lock_guard reload_lock(reload_mutex_);
  Catalog catalog = options_.read_catalog();
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) {
    if (std::ranges::count(catalog.models, entry.offered.name, &CatalogEntry::name) > 0) continue;
    if (entry.loaded || entry.is_wanted()) entry.reason_to_unload = "which is no longer offered";
    entry.load_ticket.reset();
  }
  for (const CatalogEntry& offered : catalog.models) update_entry(offered);
  options_.catalog = std::move(catalog);
  state_changed_.notify_all();
}

ModelPool::ModelState ModelPool::inspect(size_t index) {
  ModelState state;  // declared first, since destroying its lease takes the lock
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(index);
  state = {.name = entry.offered.name,
           .aliases = entry.offered.aliases,
           .tags = entry.offered.tags,
           .facts = entry.offered.facts.value(),
           .failure = entry.failure,
           .waiting = entry.waiters.size()};
  if (entry.allows_passive_lease()) {
    state.status = ModelStatus::loaded;
    state.lease = make_passive_lease(entry);
  } else if (entry.is_wanted()) {
    state.status = ModelStatus::loading;
  } else if (entry.loaded && !entry.is_awake()) {
    state.status = ModelStatus::sleeping;
    state.sleeping_model = entry.loaded;
  }
  return state;
}

std::vector<ModelPool::ModelState> ModelPool::inspect_all() {
  std::vector<size_t> indices;
  {
    const std::lock_guard lock(mutex_);
    for (const CatalogEntry& offered : options_.catalog.models) indices.push_back(entry_index(offered));
  }
  std::vector<ModelState> states;
  states.reserve(indices.size());
  for (const size_t index : indices) states.push_back(inspect(index));
  return states;
}

}  // namespace samovar
