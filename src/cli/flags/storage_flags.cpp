#include "cli/flags/storage_flags.h"

#include "base/strings.h"

namespace samovar::cli {

void StorageFlags::declare_paths(Command& command) {
  command.section("Disk cache and audit log");
  command.option("--cache-dir", "DIR", "The folder of an encrypted KV cache that survives restarts",
                 into_path(options_.cache.folder));
  command.option("--cache-key-file", "FILE", "Its key (default: made once, as ~/.config/samovar/cache.key)",
                 into_path(options_.key_file));
  command.option("--audit-log", "FILE", "Append a line of JSON for each request and each use of the disk",
                 into_path(options_.audit_file));
}

void StorageFlags::declare(Command& command) {
  declare_paths(command);
  command.option("--cache-disk", "SIZE", "The disk cache's size, in MiB or as in 100G (32G)",
                 [this](const std::string& value) {
                   options_.cache.limit = read_mebibytes(value);
                   if (options_.cache.limit == 0) throw Expected("a size above 0");
                 });
  command.option("--cache-ttl", "TIME", "Remove entries that were not used for so long, as in 12h or 7d",
                 [this](const std::string& value) { options_.cache.lifetime = read_duration(value); });
  command.option("--model-sha256", "HASH,...", "Refuse weights that have none of these hashes",
                 [this](const std::string& value) {
                   for (const std::string& item : split_list(lower_cased(value))) {
                     if (item.size() != 64 || item.find_first_not_of("0123456789abcdef") != std::string::npos)
                       throw Expected("64 hexadecimal digits");
                     options_.allowed_weights.push_back(item);
                   }
                 });
}

StorageOptions StorageFlags::options(const std::filesystem::path& other_folder) const {
  StorageOptions options = options_;
  if (!options.has_cache()) options.cache.folder = other_folder;
  if (!options.has_cache() && (options.cache.limit || options.cache.lifetime || options.key_file))
    fail("--cache-disk, --cache-ttl and --cache-key-file are for the disk cache. Name its folder with --cache-dir.");
  return options;
}

}  // namespace samovar::cli
