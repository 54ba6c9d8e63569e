#include "server/service/model_pool.h"

#include <algorithm>

#include "base/log.h"
#include "base/strings.h"

namespace samovar::server {
namespace {

// What is free and what the program holds are measured once, before any model has changed them.
PoolOptions with_shared_budget(PoolOptions options) {
  if (options.models.size() == 1) return options;
  MemoryOptions& memory = options.model.memory;
  memory.program = resident_memory();
  memory.budget = memory.budget.value_or(available_memory() + *memory.program);
  options.model.device.see_devices();
  memory.sharers = std::min(options.models.size(), options.most_loaded);
  return options;
}

}  // namespace

LoadedModel::LoadedModel(const OfferedModel& offered, const PoolOptions& options, Storage& all_storage,
                         Recollections& lasting)
    : model(offered.path, options.model),
      served(model, options.template_of(model), options.defaults_of(model, offered.name)),
      storage((require_fit(model.memory()), all_storage.admit(model, offered.name))),
      recollections(lasting) {}

ModelPool::ModelPool(PoolOptions options, Storage& storage)
    : options_(with_shared_budget(std::move(options))), storage_(storage) {
  for (const OfferedModel& offered : options_.models) entries_.emplace_back(offered);
  loader_ = std::thread([this] { run(); });
}

ModelPool::~ModelPool() {
  {
    const std::lock_guard lock(mutex_);
    stops_ = true;
  }
  has_news_.notify_one();
  loader_.join();
}

size_t ModelPool::find(const std::optional<std::string>& name) const {
  std::string choices;
  for (size_t place = 0; place < size(); ++place) {
    if (name && is_name_of_model(*name, options_.models[place].name)) return place;
    append_apart(choices, ", ", options_.models[place].name);
  }
  if (options_.first_is_default || (!name && size() == 1)) return 0;
  throw HttpError(
      404, fmt::format("{} The choices are: {}.",
                       name ? "This server has no model of that name." : "The request names no model.", choices));
}

// Under the lock, which must be free when the lease ends.
Lease ModelPool::lease(Entry& entry, Use use) {
  ++entry.leases;
  if (use == Use::work) entry.last_use = ++use_count_;
  return {entry.loaded.get(), [this, &entry](LoadedModel*) {
            const std::lock_guard lock(mutex_);
            --entry.leases;
            if (entry.is_leaving) has_news_.notify_one();
          }};
}

Lease ModelPool::acquire(size_t place, const std::function<void(const Bell&)>& wait) {
  Entry& entry = entries_.at(place);
  std::optional<Wish> wish;  // ends after the lock
  std::unique_lock lock(mutex_);
  if (entry.loaded && entry.loaded->model.is_overwritten()) entry.defect = "whose file was overwritten";
  if (entry.loaded && entry.loaded->engine->status().load.has_broken_down)
    entry.defect = "whose device has failed", device_has_failed_ = true;
  if (entry.loaded && !entry.is_leaving && !entry.defect) return lease(entry, Use::work);
  if (entry.wishes.size() >= options_.model.parallel + options_.longest_queue) throw queue_is_full();
  entry.wishes.push_back(&wish.emplace());
  if (std::ranges::count(wanted_, &entry) == 0) wanted_.push_back(&entry);
  has_news_.notify_one();
  lock.unlock();
  try {
    wait(wish->bell);
  } catch (...) {
    lock.lock();
    entry.wishes.remove(&*wish);
    has_news_.notify_one();
    throw;
  }
  lock.lock();
  if (wish->failure) std::rethrow_exception(wish->failure);
  return std::move(wish->lease);
}

ModelPool::Glance ModelPool::glance(size_t place) {
  Entry& entry = entries_.at(place);
  const std::lock_guard lock(mutex_);
  return {entry.offered.name, entry.loaded ? lease(entry, Use::glance) : nullptr, entry.wishes.size()};
}

void ModelPool::grant_wishes(Entry& entry, const std::exception_ptr& failure) {
  for (Wish* wish : std::exchange(entry.wishes, {})) {
    wish->failure = failure;
    if (!failure) wish->lease = lease(entry, Use::work);
    wish->bell.ring();
  }
}

// Null if there is room.
ModelPool::Entry* ModelPool::next_to_leave(const MemoryPlan& newcomer) {
  std::vector<Entry*> loaded;
  uint64_t held = newcomer.program + newcomer.most_held();
  uint64_t on_device = newcomer.device.with(newcomer.limits.pages);
  for (Entry& entry : entries_) {
    if (!entry.loaded) continue;
    loaded.push_back(&entry);
    const MemoryPlan& memory = entry.loaded->model.memory();
    held += memory.most_held();
    if (newcomer.offload.device) on_device += memory.device.with(memory.limits.pages);
  }
  const bool all_fit = held <= newcomer.budget && on_device <= newcomer.offload.budget;
  if (loaded.empty() || (all_fit && loaded.size() < options_.most_loaded)) return nullptr;
  return std::ranges::min(loaded, {}, [](const Entry* entry) {
    return std::tuple(entry->leases > 0, !entry->is_leaving, entry->last_use);
  });
}

// Returns false if nobody waits for the newcomer any more.
bool ModelPool::unload_while(const std::function<Entry*()>& next_leaver, const Entry& newcomer) {
  std::unique_lock lock(mutex_);
  for (bool has_waited = false;;) {
    const bool is_wanted = !stops_ && !newcomer.wishes.empty();
    Entry* const leaver = is_wanted ? next_leaver() : nullptr;
    for (Entry& other : entries_) {
      const bool was_leaving = std::exchange(other.is_leaving, &other == leaver);
      if (was_leaving && !other.is_leaving && !other.defect) grant_wishes(other, nullptr);
    }
    if (leaver == nullptr) return is_wanted;
    if (leaver->leases > 0) {
      // Each model is looked at again, since another may become idle first.
      if (has_news_.wait_for(lock, std::chrono::milliseconds(100)) == std::cv_status::timeout &&
          !std::exchange(has_waited, true))
        log_info("Loading {} waits for the requests of {} to finish.", newcomer.offered.name, leaver->offered.name);
      continue;
    }
    std::unique_ptr<LoadedModel> unloaded = std::move(leaver->loaded);
    log_info("Unloading {}, {}.", leaver->offered.name, std::exchange(leaver->defect, {}).value_or("to make room"));
    leaver->is_leaving = false;
    lock.unlock();
    unloaded.reset();
    lock.lock();
  }
}

// Another program may have taken memory. What the loaded models hold for certain still counts as free, since they can
// leave.
void ModelPool::see_devices_anew() {
  DeviceOptions& device = options_.model.device;
  if (!std::exchange(device.seen, {})) return;
  device.see_devices();
  for (DeviceInfo& seen : device.seen.value().devices) {
    for (const Entry& entry : entries_) {
      if (entry.loaded && entry.loaded->model.offload().device_name() == seen.name())
        seen.free_memory = std::min(seen.free_memory + entry.loaded->model.memory().device.weights, seen.memory);
    }
  }
}

std::unique_ptr<LoadedModel> ModelPool::load(Entry& entry) {
  if (!unload_while([&] { return entry.loaded ? &entry : nullptr; }, entry)) return nullptr;
  if (size() > 1) log_info("Loading {}.", entry.offered.name);
  if (device_has_failed_.exchange(false)) see_devices_anew();
  auto loaded = std::make_unique<LoadedModel>(entry.offered, options_, storage_, entry.recollections);
  if (!unload_while([&] { return next_to_leave(loaded->model.memory()); }, entry)) return nullptr;
  loaded->engine =
      std::make_unique<EngineThread>(loaded->model.start(), options_.model.parallel + options_.longest_queue);
  return loaded;
}

void ModelPool::run() {
  std::unique_lock lock(mutex_);
  for (;;) {
    has_news_.wait(lock, [this] { return stops_ || !wanted_.empty(); });
    if (stops_) return;
    Entry& entry = *wanted_.front();
    if (entry.wishes.empty()) {
      wanted_.pop_front();
      continue;
    }
    lock.unlock();
    std::unique_ptr<LoadedModel> loaded;
    std::exception_ptr failure;
    try {
      loaded = load(entry);
    } catch (const std::exception& error) {
      failure = std::current_exception();
      if (dynamic_cast<const BackendFailure*>(&error) != nullptr) device_has_failed_ = true;
    }
    lock.lock();
    if (!loaded && !failure) continue;
    if (loaded) entry.loaded = std::move(loaded);
    grant_wishes(entry, failure);
  }
}

}  // namespace samovar::server
