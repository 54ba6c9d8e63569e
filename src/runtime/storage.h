// The data that outlives the process: the disk cache and the audit log. One Storage serves all models, may be used from
// any thread, and must outlive the models' engines.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/audit_log.h"
#include "cache/disk/store.h"
#include "runtime/model.h"

namespace samovar {

struct StorageOptions {
  disk::StoreOptions cache;  // an empty folder path disables the disk cache
  std::optional<std::filesystem::path> key_file;
  std::optional<std::filesystem::path> audit_file;
  std::vector<std::string> allowed_weights;  // SHA-256 hashes; if empty, any weights are allowed

  bool has_cache() const { return !cache.folder.empty(); }

  // `key_file` if it is set, and otherwise cache.key in the user's configuration folder.
  std::filesystem::path key_path() const;

  // Reads the disk cache's key. Throws if the file cannot be read, or is inside the cache folder. With `create`, the
  // default key file is made if it is missing; a file that the user named never is.
  enum class MissingKey { refuse, create };
  disk::Secret load_key(MissingKey missing) const;

  // Reserves memory in the model's budget for the disk cache's queues and index.
  ModelOptions applied_to(ModelOptions options) const;
};

// One model's access to the disk cache, where each tenant has a namespace. A default-constructed one has no cache.
class ModelStorage {
 public:
  ModelStorage() = default;
  ModelStorage(disk::Store& store, const Model& model, disk::Label label)
      : store_(&store), model_(&model), label_(std::move(label)) {}

  // Both return null if there is no cache, or it cannot be used. The second never creates a namespace.
  disk::SharedLease lease_for(const disk::Tenant& tenant = {}) const;
  std::shared_ptr<const disk::Namespace> existing_namespace(const disk::Tenant& tenant) const;

 private:
  disk::Label label_for(const disk::Tenant& tenant) const { return {label_.model, label_.conditions, tenant}; }

  disk::Store* store_ = nullptr;
  const Model* model_ = nullptr;
  disk::Label label_;
};

class Storage {
 public:
  // Throws for a key or an audit log that cannot be used. A cache folder that cannot be written is only a warning.
  explicit Storage(StorageOptions options);

  // Call before the model starts. Checks its weights against `allowed_weights`, and throws if they are not allowed.
  // Records the result in the audit log.
  ModelStorage admit(const Model& model, const std::string& name);

  AuditLog& audit() { return audit_; }
  std::optional<disk::StoreStatus> cache_status() const;

  // The disk cache's key. Call only if there is a cache.
  const disk::Secret& secret() const { return secret_.value(); }

 private:
  std::string check_weights(const Checkpoint& checkpoint, const std::string& name);

  StorageOptions options_;
  AuditLog audit_;
  std::optional<disk::Secret> secret_;
  std::optional<disk::Store> store_;
};

}  // namespace samovar
