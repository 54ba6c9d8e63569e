// The files of a repository at one commit, as the hub lists them and as the cache stores that list.
// Every path and hash is checked as it is read, so none can lead out of the cache.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace samovar::hub {

struct ListedFile {
  uint64_t size = 0;
  // The name of its blob: the SHA-256 of a large file, git's SHA-1 of a small one. Empty where it is not known.
  std::string checksum;
  // These two are only handed on to the other programs that read the cache.
  std::string git_id;
  std::string xet_hash;
};

using Listing = std::map<std::string, ListedFile, std::less<>>;

bool is_git_hash(std::string_view text);
bool is_sha256(std::string_view text);

// The commit in an answer of /api/models/R/revision. `source` names the server in errors.
std::string parse_commit(std::string_view json, std::string_view source);

// Adds one page of /api/models/R/tree. The hub blanks a gated model's SHA-256 sums there; those stay unknown.
void add_tree_page(Listing& listing, std::string_view json, std::string_view source);

// The cache's trees/COMMIT.json. Reading gives nothing if it is damaged or of another version.
std::optional<Listing> parse_stored_listing(std::string_view json);
std::string format_stored_listing(const Listing& listing);

}  // namespace samovar::hub
