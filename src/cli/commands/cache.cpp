// samovar cache: lists, verifies and clears a disk cache.
#include <fmt/format.h>

#include "base/log.h"
#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/flags/storage_flags.h"
#include "cli/output.h"
#include "runtime/stored_cache.h"

namespace samovar::cli {
namespace {

struct CacheFlags {
  StorageFlags storage;
  DiskCacheAdmin::Filter filter;

  StorageOptions options() const {
    if (!storage.names_cache()) fail("Name the cache's folder with --cache-dir.");
    return storage.options();
  }
};

std::vector<DiskCacheAdmin::Part> chosen_parts(const DiskCacheAdmin& cache, const CacheFlags& flags) {
  std::vector<DiskCacheAdmin::Part> parts = cache.list(flags.filter);
  if (parts.empty() && (flags.filter.tenant || flags.filter.model))
    log_warning("The cache has nothing of that tenant or model. 'samovar cache list' shows their names.");
  return parts;
}

std::string describe_age(std::optional<disk::FileTime> time) {
  if (!time) return "";
  const int64_t minutes = (disk::FileTime::clock::now() - *time) / std::chrono::minutes(1);
  if (minutes < 120) return minutes < 1 ? "just now" : fmt::format("{} min ago", minutes);
  return minutes < 2880 ? fmt::format("{} h ago", minutes / 60) : fmt::format("{} days ago", minutes / 1440);
}

std::string first_word_of(const disk::Label& label, const std::string& condition) {
  const auto found = label.conditions.find(condition);
  return found == label.conditions.end() ? "" : found->second.substr(0, found->second.find(' '));
}

void list_cache(const CacheFlags& flags) {
  const DiskCacheAdmin cache(flags.options());
  Table table{{"Model", "SHA-256", "Tenant", "Cache types", "Arithmetic", "Entries", "Size", "Last use"}};
  for (const DiskCacheAdmin::Part& part : chosen_parts(cache, flags)) {
    if (part.amount.entries == 0) continue;
    const disk::Label& label = part.label;
    table.push_back({escape_controls(label.model), label.weights().substr(0, 12), escape_controls(label.tenant.name),
                     first_word_of(label, "cache types"), first_word_of(label, "arithmetic"),
                     std::to_string(part.amount.entries), format_bytes(part.amount.bytes),
                     describe_age(part.last_use)});
  }
  if (table.size() == 1) return log_info("There are no entries.");
  print_table(table);
}

void verify_cache(const CacheFlags& flags) {
  const DiskCacheAdmin cache(flags.options());
  uint64_t entries = 0;
  size_t damaged = 0;
  for (const DiskCacheAdmin::Part& part : chosen_parts(cache, flags)) {
    entries += part.amount.entries;
    damaged += cache.verify(part);
  }
  if (damaged > 0) fail("{} files were damaged. The entries among them have been discarded.", damaged);
  print(fmt::format("{} entries are sound.\n", entries));
}

void clear_cache(const CacheFlags& flags) {
  const DiskCacheAdmin cache(flags.options());
  const disk::Amount total = cache.clear(chosen_parts(cache, flags));
  print(fmt::format("{} entries of {} were removed.\n", total.entries, format_bytes(total.bytes)));
  if (cache.audit_is_broken()) fail("The audit log has not recorded that.");
}

}  // namespace

void add_cache(Command& parent) {
  Command cache = parent.subcommand("cache", "Manage the cache on disk");
  const auto add = [&](const std::string& name, const std::string& help, void (*action)(const CacheFlags&)) {
    Command command = cache.subcommand(name, help);
    CacheFlags& flags = command.runs(action);
    command.option("--tenant", "NAME", "Only this tenant's entries", into_text(flags.filter.tenant));
    command.option("-m,--model", "NAME", "Only this model's: its name, or the start of its SHA-256",
                   into_text(flags.filter.model));
    flags.storage.declare_paths(command);
  };
  add("list", "Show the entries for each model and tenant", list_cache);
  add("verify", "Read every entry, and discard those that are damaged", verify_cache);
  add("clear", "Remove entries", clear_cache);
}

}  // namespace samovar::cli
