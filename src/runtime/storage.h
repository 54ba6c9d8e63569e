// What outlasts the process: the disk cache and the audit log. One serves all models, from any thread, and must outlive
// their engines.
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
  disk::StoreOptions cache;  // there is none without a folder
  std::optional<std::filesystem::path> key_file;
  std::optional<std::filesystem::path> audit_file;
  std::vector<std::string> allowed_weights;  // their SHA-256; if there are none, any

  bool has_cache() const { return !cache.folder.empty(); }

  // The file that was named, or the user's own.
  std::filesystem::path key_path() const;

  // Throws if it cannot be read, or lies in the cache's folder.
  enum class MissingKey { refused, made };
  disk::Secret load_key(MissingKey missing) const;

  // Sets aside the memory that the cache's queues and index take.
  ModelOptions applied_to(ModelOptions options) const;
};

// One model's way to the disk cache.
class ModelStorage {
 public:
  ModelStorage() = default;
  ModelStorage(disk::Store& store, const Model& model, disk::Label label)
      : store_(&store), model_(&model), label_(std::move(label)) {}

  // Null if there is no cache, or it cannot be used.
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

  // Before the model starts. Throws for weights that are not allowed.
  ModelStorage admit(const Model& model, const std::string& name);

  AuditLog& audit() { return audit_; }
  std::optional<disk::StoreStatus> cache_status() const;

  // Only if there is a cache.
  const disk::Secret& secret() const { return secret_.value(); }

 private:
  std::string check_weights(const Checkpoint& checkpoint, const std::string& name);

  StorageOptions options_;
  AuditLog audit_;
  std::optional<disk::Secret> secret_;
  std::optional<disk::Store> store_;
};

}  // namespace samovar
