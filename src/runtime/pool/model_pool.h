// Loads and unloads models on demand, within one memory budget. A model is loaded when a request asks for it, and idle
// models are evicted to make room, least recently used (LRU) first. A model is never unloaded while it has a request.
// An idle model may also sleep: its engine is freed, but its tokenizer and chat template stay.
//
// If a model needs the memory of busy ones, it first waits for their requests that arrived before its own, and blocks
// nothing meanwhile. Then those models drain: they take no new requests, and are unloaded when their last one ends.
//
// model_pool.cpp runs on the callers' threads, model_loader.cpp is the loader thread, and model_health.cpp is the
// health check.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <thread>

#include "base/descriptor.h"
#include "runtime/pool/model_catalog.h"

namespace samovar {

// The memory that several models share. It is measured once, before any model is loaded.
struct SharedMemory {
  static SharedMemory measure(const ModelOptions& options);
  ModelOptions applied_to(ModelOptions options) const;

  uint64_t budget = 0;
  uint64_t program = 0;
  DeviceOptions devices;
};

struct PoolOptions {
  Catalog catalog;
  std::function<Catalog()> read_catalog;  // reads the catalog again; empty when only one model is served
  std::optional<SharedMemory> shared;     // empty when only one model is served
  size_t max_loaded = 4;                  // 0 for as many as fit
  size_t max_queue = 256;                 // waiting requests, for each model
  bool autoloads = true;                  // if not, only an operator loads a model
};

enum class ModelStatus { unloaded, loading, loaded, sleeping };

enum class PoolHealth {
  ok,
  degraded,  // some models cannot be loaded, and others can
  loading,   // starting up, or every model that has not failed is being reloaded or checked
  failed,    // no model can be loaded
  unloaded,  // the only model is unloaded, and requests may not load it
};

// Thread-safe. A model is identified by an index below size(), which stays the same for the life of the pool.
class ModelPool {
 public:
  // Opens each model that has no `facts` yet, and throws if one cannot be opened.
  ModelPool(PoolOptions options, Storage& storage);
  ModelPool(const ModelPool&) = delete;
  ModelPool& operator=(const ModelPool&) = delete;
  ~ModelPool();

  size_t size() const;
  // Whether the pool offers a list of models, like llama-server's router mode, and not a single one.
  bool is_router() const { return static_cast<bool>(options_.read_catalog); }
  size_t max_loaded() const { return options_.max_loaded; }
  bool autoloads() const { return options_.autoloads; }

  // Loads the models with `loads_at_start`, and throws if one fails. Requests may arrive meanwhile.
  void load_startup_models();
  void finish_startup() { is_starting_ = false; }
  bool is_starting() const { return is_starting_; }

  // The index of the model that Catalog::choose() or Catalog::choose_exactly() picks.
  size_t find(const std::optional<std::string>& name, Capability needed = Capability::any) const;
  size_t find_exactly(const std::optional<std::string>& name) const;

  // Leases a model for one request, and loads it first if necessary. In that case `wait` is called, and must return
  // once the event is set, or throw. A failure to load is rethrown here. If `may_load` is false, a model that is not
  // running, asleep or being loaded is refused.
  ModelLease acquire(size_t index, TenantId tenant, const std::function<void(const WakeEvent&)>& wait,
                     bool may_load = true);

  // A passive lease, for a short call after a request's lease has ended, such as to pre-encode the next turn. It keeps
  // the engine alive, but does not count as a use of the model. Null if the engine has stopped or is about to.
  ModelLease try_passive_lease(const LoadedModel& model);

  // Each starts the operation, and waits until it ends or the deadline passes. False if there is nothing to do.
  bool load(size_t index, Clock::time_point deadline);
  bool unload(size_t index, Clock::time_point deadline);

  // Reads the catalog again, and unloads the models that have changed or were removed. Changes nothing if it throws.
  void reload_catalog();

  // A snapshot of a model's state. Taking one neither loads the model nor counts as a use of it.
  struct ModelState {
    std::string name;
    std::vector<std::string> aliases;
    std::vector<std::string> tags;
    ModelFacts facts;
    ModelStatus status = ModelStatus::unloaded;
    std::string failure;                          // the error of the last load, if that failed
    ModelLease lease;                             // passive; null unless the model's engine is running
    std::shared_ptr<LoadedModel> sleeping_model;  // null unless the model sleeps; it has no engine
    size_t waiting = 0;                           // requests that wait for the model to load
  };
  ModelState inspect(size_t index);
  std::vector<ModelState> inspect_all();

  // The health check. It looks at the models' files, and retries the models that have changed or failed, so the answer
  // stays current even if no request arrives. It waits briefly for the outcome.
  PoolHealth check_health();

 private:
  using Ticket = uint64_t;  // numbers requests and scheduled loads in order of arrival

  // A request that waits for its model to load.
  struct Waiter {
    Ticket ticket;
    TenantId tenant;
    WakeEvent wakeup;
    std::exception_ptr failure;
  };

  // The state of one model.
  struct Entry {
    bool is_awake() const { return loaded && is_started; }
    bool takes_requests() const { return is_awake() && !is_draining && !reason_to_unload; }
    bool is_wanted() const { return load_ticket || !waiters.empty(); }
    bool is_busy() const { return !requests.empty(); }
    bool is_in_use() const { return is_busy() || passive_leases > 0; }
    bool allows_passive_lease() const { return takes_requests() || (is_awake() && is_busy()); }
    bool has_request_before(Ticket ticket) const { return is_busy() && requests.begin()->first < ticket; }
    Ticket first_ticket() const;  // the earliest among the waiters and the scheduled load

    CatalogEntry offered;
    std::shared_ptr<LoadedModel> opened;   // opened by the constructor for its facts; used by the first load
    std::shared_ptr<LoadedModel> pending;  // opened and attached to storage, and waiting for memory
    std::shared_ptr<LoadedModel> loaded;
    bool is_started = false;  // false while the model sleeps

    // The requests that keep the model loaded. One that holds a lease has no time. A waiter that has been woken but has
    // not taken its lease yet has the time at which its reservation expires.
    std::map<Ticket, std::optional<Clock::time_point>> requests;
    size_t passive_leases = 0;
    std::list<Waiter*> waiters;
    std::optional<Ticket> load_ticket;  // set if a load is scheduled, even with no request waiting
    Clock::time_point last_requested;
    Clock::time_point idle_since;
    std::optional<Clock::time_point> log_wait_at;  // when to log that the load is waiting for memory
    // A draining model is being evicted, and takes no new requests.
    bool is_draining = false;
    bool is_being_freed = false;
    std::optional<std::string_view> reason_to_unload;  // if set, it is unloaded when its requests have ended

    std::vector<FileStamp> file_stamps;  // as of the last open or health check
    bool needs_check = false;            // its files changed or its engine failed, and it has not been opened since
    std::string failure;
    Clock::time_point failed_at;
  };

  // The models that will be unloaded to make room for the pending model of `entry`.
  struct Eviction {
    static bool any_evicts(std::span<const Eviction> evictions, const Entry& victim);

    const Entry* entry;
    std::vector<Entry*> victims;
  };

  using Lock = std::unique_lock<std::mutex>;

  // All of these are called with the mutex held. Those that take the Lock may release it for a while.
  size_t entry_index(const CatalogEntry& offered) const;
  void update_entry(const CatalogEntry& offered);
  void schedule_load(Entry& entry);
  ModelLease make_request_lease(Entry& entry, Ticket ticket);
  ModelLease make_passive_lease(Entry& entry);
  void wait_for_load(Entry& entry, Waiter& waiter, const std::function<void(const WakeEvent&)>& wait, Lock& lock);
  bool detect_defect(Entry& entry);

  void wake_waiters(Entry& entry, const std::exception_ptr& failure);
  void free_engine(Entry& entry, LoadedModel& model, Lock& lock);
  void unload_now(Entry& entry, Lock& lock);
  bool unload_or_sleep_one(Lock& lock);
  Clock::time_point next_deadline() const;
  bool has_room(const Entry& entry, std::span<Entry* const> victims, std::span<const Eviction> evictions) const;
  std::optional<std::vector<Entry*>> choose_victims(const Entry& entry, std::span<const Eviction> evictions);
  void refresh_devices();
  std::shared_ptr<LoadedModel> open(Entry& entry, Lock& lock);
  void prepare(Entry& entry, Lock& lock);
  void start(Entry& entry, Lock& lock);
  void probe(Entry& entry, Lock& lock);
  void run_load_step(void (ModelPool::*step)(Entry&, Lock&), Entry& entry, Lock& lock);
  bool advance(Entry& entry, std::vector<Eviction>& evictions, Lock& lock);
  bool advance_wanted(Lock& lock);
  bool probe_one(Lock& lock);
  void run();

  bool flag_if_changed(Entry& entry, std::vector<FileStamp> file_stamps);
  PoolHealth health_of(std::span<Entry* const> entries) const;

  PoolOptions options_;  // the mutex guards its catalog
  Storage& storage_;
  std::mutex reload_mutex_;
  mutable std::mutex mutex_;
  std::condition_variable state_changed_;
  std::deque<Entry> entries_;  // includes models that a reload has removed from the catalog
  Ticket next_ticket_ = 0;
  bool is_stopping_ = false;
  std::atomic<bool> is_starting_ = true;
  bool device_has_failed_ = false;
  std::thread loader_;
};

}  // namespace samovar
