// Loads and unloads a server's models. Each is loaded when a request asks for it. To stay within the memory budget, the
// idle one that was asked for least recently is unloaded. No model is unloaded under a request.
//
// A model that needs the room of busy ones first waits for the requests that came before its own, and holds up nobody
// meanwhile. Then it claims those models: they take no more requests, and go once they have finished.
//
// model_pool.cpp is the requests' side, model_loader.cpp the thread that loads, and model_health.cpp answers /health.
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

// The memory that several models divide. It is measured once, before any model has changed it.
struct SharedMemory {
  static SharedMemory measure(const ModelOptions& options);
  ModelOptions applied_to(ModelOptions options) const;

  uint64_t budget = 0;
  uint64_t program = 0;
  DeviceOptions devices;
};

struct PoolOptions {
  Catalog catalog;
  std::function<Catalog()> read_catalog;  // again; empty for a server of one model
  std::optional<SharedMemory> shared;     // likewise
  size_t most_loaded = 4;                 // 0 for as many as fit
  size_t longest_queue = 256;             // of each model
  bool autoloads = true;                  // if not, only an operator loads a model
};

enum class ModelStatus { unloaded, loading, loaded, sleeping };

enum class PoolHealth {
  ok,
  degraded,  // some models cannot be loaded, and others can
  loading,   // at the start, or anew since all that there is has changed or broken down
  failed,    // no model can be loaded
  unloaded,  // the only model is, and requests may not load it
};

// A model's place is a number below size(), which it keeps for as long as the pool lasts.
class ModelPool {
 public:
  // Throws for a model without facts that cannot be opened.
  ModelPool(PoolOptions options, Storage& storage);
  ModelPool(const ModelPool&) = delete;
  ModelPool& operator=(const ModelPool&) = delete;
  ~ModelPool();

  size_t size() const;
  bool is_router() const { return static_cast<bool>(options_.read_catalog); }
  size_t most_loaded() const { return options_.most_loaded; }
  bool autoloads() const { return options_.autoloads; }

  // Waits for the models that are to be loaded at the start, and throws if one cannot be. Requests may come meanwhile.
  void load_first_models();
  void end_start() { is_starting_ = false; }
  bool is_starting() const { return is_starting_; }

  // These give the place of the model that the Catalog's choose() and choose_exactly() give.
  size_t find(const std::optional<std::string>& name, Capability needed = Capability::any) const;
  size_t find_exactly(const std::optional<std::string>& name) const;

  // If the model has to be loaded, `wait` must return once the bell rings, or throw. Throws what loading has thrown.
  // Without `may_load`, a model that is neither asleep nor being loaded is refused.
  ModelLease acquire(size_t place, TenantId tenant, const std::function<void(const WakeEvent&)>& wait,
                     bool may_load = true);

  // For a brief errand after a lease has ended, such as to cancel a job. Null if that engine has gone or is about to.
  ModelLease renew(const LoadedModel& model);

  // Each begins its work, and waits for the end until the deadline. False if there is nothing to do.
  bool load(size_t place, Clock::time_point deadline);
  bool unload(size_t place, Clock::time_point deadline);

  // Reads the catalog again, and unloads the models that have changed or gone. If it throws, nothing has changed.
  void reload_catalog();

  // Neither loads the model nor counts as a use of it.
  struct Glance {
    std::string name;
    std::vector<std::string> aliases;
    std::vector<std::string> tags;
    ModelFacts facts;
    ModelStatus status = ModelStatus::unloaded;
    std::string failure;                   // of its last loading, if that failed
    ModelLease lease;                      // null unless it is loaded and awake
    std::shared_ptr<LoadedModel> sleeper;  // null unless it sleeps; it has no engine
    size_t waiting = 0;                    // requests, for it to be loaded
  };
  Glance glance(size_t place);
  std::vector<Glance> glance_at_catalog();

  // Looks at the models' files, and tries again those models that have changed or failed. So the answer follows the
  // facts even if no request comes. It waits briefly for the outcome.
  PoolHealth examine();

 private:
  using Ticket = uint64_t;  // of a request or an order, in the order of arrival

  struct Waiter {
    Ticket ticket;
    TenantId tenant;
    WakeEvent wakeup;
    std::exception_ptr failure;
  };

  struct Entry {
    bool is_awake() const { return loaded && is_started; }
    bool takes_requests() const { return is_awake() && !is_making_room && !reason_to_unload; }
    bool is_wanted() const { return order || !waiters.empty(); }
    bool is_busy() const { return !requests.empty(); }
    bool is_in_use() const { return is_busy() || glances > 0; }
    bool allows_glances() const { return takes_requests() || (is_awake() && is_busy()); }
    bool has_request_before(Ticket ticket) const { return is_busy() && requests.begin()->first < ticket; }
    Ticket first_ticket() const;  // of those that want it

    OfferedModel offered;
    std::shared_ptr<LoadedModel> opened;    // before its first loading, if it was opened for its facts
    std::shared_ptr<LoadedModel> newcomer;  // opened and admitted, while it waits for room
    std::shared_ptr<LoadedModel> loaded;
    bool is_started = false;  // its engine runs

    // Those that hold a lease, and waiters that were promised one, with the time at which the promise lapses.
    std::map<Ticket, std::optional<Clock::time_point>> requests;
    size_t glances = 0;
    std::list<Waiter*> waiters;
    std::optional<Ticket> order;  // to load it, though no request may wait for it
    Clock::time_point last_asked;
    Clock::time_point idle_since;
    std::optional<Clock::time_point> time_to_remark;  // that it waits for room
    bool is_making_room = false;
    bool is_being_freed = false;
    std::optional<std::string_view> reason_to_unload;  // once its requests have ended

    std::vector<FileStamp> file_stamps;  // from when it was last opened or examined
    bool is_in_doubt = false;            // it has changed or broken down, and has not been tried since
    std::string failure;
    Clock::time_point failed_at;
  };

  // The models that are to make room for a newcomer.
  struct Claim {
    static bool any_takes(std::span<const Claim> claims, const Entry& leaver);

    const Entry* entry;
    std::vector<Entry*> leavers;
  };

  using Lock = std::unique_lock<std::mutex>;

  // All of these are called under the lock. Those that are given it let go of it meanwhile.
  size_t place_of(const OfferedModel& offered) const;
  void adopt(const OfferedModel& offered);
  void order_loading(Entry& entry);
  ModelLease lease_for_request(Entry& entry, Ticket ticket);
  ModelLease lease_for_glance(Entry& entry);
  void await_permit(Entry& entry, Waiter& waiter, const std::function<void(const WakeEvent&)>& wait, Lock& lock);
  bool find_defect(Entry& entry);

  void answer_waiters(Entry& entry, const std::exception_ptr& failure);
  void free_engine(Entry& entry, LoadedModel& model, Lock& lock);
  void unload_now(Entry& entry, Lock& lock);
  bool retire_one(Lock& lock);
  Clock::time_point next_deadline() const;
  bool has_room(const Entry& entry, std::span<Entry* const> leavers, std::span<const Claim> claims) const;
  std::optional<std::vector<Entry*>> leavers_for(const Entry& entry, std::span<const Claim> claims);
  void see_devices_anew();
  std::shared_ptr<LoadedModel> open(Entry& entry, Lock& lock);
  void admit(Entry& entry, Lock& lock);
  void start(Entry& entry, Lock& lock);
  void probe(Entry& entry, Lock& lock);
  void attempt(void (ModelPool::*step)(Entry&, Lock&), Entry& entry, Lock& lock);
  bool advance(Entry& entry, std::vector<Claim>& claims, Lock& lock);
  bool advance_wanted(Lock& lock);
  bool probe_one(Lock& lock);
  void run();

  bool raise_doubts(Entry& entry, std::vector<FileStamp> file_stamps);
  PoolHealth health_of(std::span<Entry* const> entries) const;

  PoolOptions options_;  // its catalog is under the mutex
  Storage& storage_;
  std::mutex reload_mutex_;
  mutable std::mutex mutex_;
  std::condition_variable has_news_;
  std::deque<Entry> entries_;  // with those that a reload has taken out of the catalog
  Ticket next_ticket_ = 0;
  bool stops_ = false;
  std::atomic<bool> is_starting_ = true;
  bool device_has_failed_ = false;
  std::thread loader_;
};

}  // namespace samovar
