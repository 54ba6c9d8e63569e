#include "runtime/storage.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "base/log.h"
#include "base/sha256.h"
#include "formats/weights_hash.h"
#include "plan/fingerprint.h"
#include "runtime/placement/backend_factory.h"
#include "runtime/vision/tower_placement.h"

namespace samovar {
namespace {

bool is_inside(const std::filesystem::path& file, const std::filesystem::path& folder) {
  std::error_code ignored;
  const auto real = [&](const auto& path) { return weakly_canonical(absolute(path), ignored); };
  const std::filesystem::path relative = real(file).lexically_relative(real(folder));
  return !relative.empty() && *relative.begin() != "..";
}

// What decides a picture's rows, besides what its digest stands for. A folder's tower is among the model's weights.
std::string describe_tower(const Model& model) {
  const std::optional<Gpu>& gpu = model.memory().tower_gpu;
  std::string text = model.projector_file() != nullptr ? weights_sha256(*model.projector_file()) : "";
  for (const PlacedPlan& each : place_tower(*model.vision(), gpu)) {
    const Fingerprint plan = fingerprint_of(each.plan, each.limits.context);
    text += plan.structure + plan.cache_types + plan.ropes;
  }
  return text + (gpu ? gpu->device.arithmetic() : model.offload().cpu);
}

// Everything that decides the bits of a cached page. A disk entry is reused only if all of these match. The names and
// values are stored data.
disk::Conditions conditions_of(const Model& model, const std::string& weights) {
  Fingerprint plan = fingerprint_of(model.plan(), model.context());
  // A page also holds the keys and values of a prediction block, whose weights may lie in a file of their own.
  const std::optional<DraftPass>& draft_pass = model.plan().draft_pass;
  if (draft_pass && draft_pass->writes_kv && model.prediction_file() != nullptr)
    plan.structure += weights_sha256(*model.prediction_file());
  const auto short_hash = [](const std::string& text) { return sha256_of(text).substr(0, 32); };
  const CacheOptions& cache = model.options().cache;
  disk::Conditions conditions{
      {"format", std::to_string(disk::kFormatVersion)},
      {disk::kWeightsCondition, weights},
      {"model settings", short_hash(plan.structure)},
      {"cache types",
       fmt::format("{}/{} {}", name_of(cache.key_type), name_of(cache.value_type), short_hash(plan.cache_types))},
      {"cache scales", plan.cache_scales.empty() ? "none" : short_hash(plan.cache_scales)},
      {"RoPE settings", short_hash(plan.ropes)},
      {"window pages", model.memory().shape.has_windows() ? "apart" : "none"},
      {"device", describe_hardware(model.memory()) + describe_split(model.plan(), model.split())},
      {"arithmetic", arithmetic_version(model.memory())}};
  if (model.vision() != nullptr) conditions["vision tower"] = short_hash(describe_tower(model));
  return conditions;
}

}  // namespace

std::filesystem::path StorageOptions::key_path() const {
  return key_file ? *key_file : configuration_folder() / "cache.key";
}

disk::Secret StorageOptions::load_key(MissingKey missing) const {
  namespace fs = std::filesystem;
  const fs::path file = key_path();
  if (is_inside(file, cache.folder)) {
    fail("The cache key {} would lie in the folder that it protects. Choose another folder, or --cache-key-file.",
         file.string());
  }
  if (!key_file && missing == MissingKey::create) disk::Secret::make_file(file);
  const disk::Secret secret = disk::Secret::from_file(file);
  if (fs::is_regular_file(file) && (fs::status(file).permissions() & fs::perms::others_read) != fs::perms::none)
    log_warning("Every user can read the cache key {}. Run 'chmod 600' on it.", file.string());
  return secret;
}

ModelOptions StorageOptions::applied_to(ModelOptions options) const {
  if (has_cache()) options.memory.buffers = cache.queue_bytes + disk::kReadAheadBytes + disk::SiblingIndex::kMaxBytes;
  return options;
}

disk::SharedLease ModelStorage::lease_for(const disk::Tenant& tenant) const {
  return store_ == nullptr
             ? nullptr
             : store_->lease_for(label_for(tenant), [model = model_] { return !model->is_overwritten(); });
}

std::shared_ptr<const disk::Namespace> ModelStorage::existing_namespace(const disk::Tenant& tenant) const {
  return store_ == nullptr ? nullptr : store_->existing_namespace(label_for(tenant));
}

Storage::Storage(StorageOptions options) : options_(std::move(options)), audit_(options_.audit_file) {
  // With SIGXFSZ ignored, a write past the file size limit fails like one to a full disk, and does not kill the
  // process.
  if (options_.has_cache() || audit_.is_enabled()) std::signal(SIGXFSZ, SIG_IGN);
  if (!options_.has_cache()) return;
  const std::filesystem::path& folder = options_.cache.folder;
  if (std::error_code ignored; exists(folder, ignored) && !is_directory(folder, ignored))
    fail("{} is a file, and the cache needs a folder.", folder.string());
  store_.emplace(options_.cache, secret_.emplace(options_.load_key(StorageOptions::MissingKey::create)), audit_);
}

// Returns the SHA-256 of the weights.
std::string Storage::check_weights(const Checkpoint& checkpoint, const std::string& name) {
  const std::vector<std::string>& allowed = options_.allowed_weights;
  std::string weights = weights_sha256(checkpoint);
  const bool is_allowed = allowed.empty() || std::ranges::count(allowed, weights) > 0;
  audit_.record(is_allowed ? "start" : "refused weights", {{"model", name}, {"sha256", weights}});
  if (!is_allowed) {
    fail("The weights of {} have the SHA-256 {}, but --model-sha256 asks for {}. Check where they came from.", name,
         weights, fmt::join(allowed, " or "));
  }
  return weights;
}

ModelStorage Storage::admit(const Model& model, const std::string& name) {
  if (store_ && model.options().backend != BackendKind::cpu)
    fail("The reference back end has no disk cache. Leave out --backend or the cache's folder.");
  const bool caches = store_ && !model.pooling();
  if (store_ && !caches) log_info("{} generates no text, and keeps nothing in the disk cache.", name);
  const bool is_checked = audit_.is_enabled() || !options_.allowed_weights.empty();
  if (!caches && !is_checked) return {};

  const std::string weights = check_weights(model.checkpoint(), name);
  if (const Checkpoint* draft = model.draft_checkpoint(); draft != nullptr && is_checked)
    check_weights(*draft, fmt::format("the draft model {}", draft->path().filename().string()));
  if (const Checkpoint* projector = model.projector_file(); projector != nullptr && is_checked)
    check_weights(*projector, fmt::format("the projector {}", projector->path().filename().string()));
  return caches ? ModelStorage(*store_, model, {name, conditions_of(model, weights)}) : ModelStorage();
}

std::optional<disk::StoreStatus> Storage::cache_status() const {
  return store_ ? std::optional(store_->status()) : std::nullopt;
}

}  // namespace samovar
