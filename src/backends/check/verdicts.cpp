#include "backends/check/verdicts.h"

#include <fcntl.h>
#include <sys/file.h>

#include <map>
#include <mutex>

#include "backends/gpu/gpu_backend.h"
#include "base/log.h"
#include "base/private_files.h"
#include "base/sha256.h"

namespace samovar::check {
namespace {

constexpr size_t kKeyDigits = 24;
constexpr size_t kMaxVerdictBytes = 4096;

std::string short_hash(std::string_view text) { return sha256_of(text).substr(0, kKeyDigits); }

std::string describe(const std::optional<CoopmatShape>& shape) {
  return shape ? fmt::format("{}x{}x{} in {}", shape->m, shape->n, shape->k, shape->subgroup_size) : "none";
}

// A file is a checksum, followed by the failure if there is one.
std::string file_content(const std::string& key, const std::string& failure) {
  return short_hash(key + failure) + failure;
}

// The verdicts that could not be written, so that at least this process does not run their cases again.
class UnwrittenVerdicts {
 public:
  std::optional<Verdict> find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = verdicts_.find(key);
    return found == verdicts_.end() ? std::nullopt : std::optional(found->second);
  }

  void add(const std::string& key, const Verdict& verdict, const Error& why) {
    const std::lock_guard lock(mutex_);
    if (verdicts_.empty()) log_warning("The check's result cannot be kept, so it runs at each start. {}", why.what());
    verdicts_[key] = verdict;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Verdict> verdicts_;
};

UnwrittenVerdicts& unwritten_verdicts() {
  static UnwrittenVerdicts verdicts;
  return verdicts;
}

// Empty if the file cannot be opened, or another process holds its lock.
std::optional<OpenFile> open_and_lock(const std::filesystem::path& path, int flags) {
  try {
    OpenFile file(path, flags | O_NONBLOCK);
    if (flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0 && file.is_in_place()) return file;
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Verdicts::Verdicts(const gpu::Driver& driver, const DeviceInfo& device)
    : device_key_(short_hash(fmt::format("{}\n{}\n{}\n{}\n{}", device.api, device.identity, driver.kernels_hash(),
                                         kShaderArithmeticVersion, SAMOVAR_VERSION))) {}

std::filesystem::path Verdicts::folder() const { return user_cache_folder() / "gpu" / "verdicts" / device_key_; }

std::string Verdicts::key_of(const DeviceInfo& used, const std::string& name) const {
  return short_hash(fmt::format("{}\n{}\n{}\n{}\n{}", device_key_, used.has_packed_dot, describe(used.integer_coopmat),
                                describe(used.float_coopmat), name));
}

std::optional<Verdict> Verdicts::find(const DeviceInfo& used, const std::string& name) const {
  const std::string key = key_of(used, name);
  if (std::optional<Verdict> unwritten = unwritten_verdicts().find(key)) return unwritten;
  try {
    const std::string content = read_file_start(folder() / key, kMaxVerdictBytes).value_or("");
    const std::string failure = content.substr(std::min(content.size(), kKeyDigits));
    if (content == file_content(key, failure)) return failure.empty() ? Verdict{} : Verdict{failure};
  } catch (const Error& error) {
    log_debug("{}", error.what());
  }
  return std::nullopt;
}

void Verdicts::record(const DeviceInfo& used, const std::string& name, const Verdict& verdict) const {
  const std::string key = key_of(used, name);
  try {
    make_private_folders(folder());
    write_private_file(folder() / key, file_content(key, verdict.failure.value_or("")));
  } catch (const Error& error) {
    unwritten_verdicts().add(key, verdict, error);
  }
}

void Verdicts::forget_all() const {
  try {
    std::error_code ignored;
    for (const std::filesystem::path& path : paths_in(folder())) std::filesystem::remove(path, ignored);
  } catch (const Error& error) {
    log_debug("{}", error.what());
  }
}

std::filesystem::path Verdicts::attempts_path(const DeviceInfo& used, const std::string& name) const {
  try {
    return folder() / (key_of(used, name) + ".running");
  } catch (const Error&) {
    return {};
  }
}

size_t Attempt::count_unfinished(const std::filesystem::path& path) {
  const std::optional<OpenFile> file = open_and_lock(path, O_WRONLY);
  return file ? file->size() : 0;
}

Attempt::Attempt(const std::filesystem::path& path) {
  try {
    make_private_folders(path.parent_path());
    if (std::optional<OpenFile> file = open_and_lock(path, O_WRONLY | O_CREAT | O_APPEND))
      file_.emplace(std::move(*file)).write("x");
  } catch (const Error& error) {
    log_debug("{}", error.what());
  }
}

Attempt::~Attempt() {
  std::error_code ignored;
  if (file_) std::filesystem::remove(file_->path(), ignored);
}

}  // namespace samovar::check
