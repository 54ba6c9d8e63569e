// The list of a repository's files at one commit, as the hub's API returns it and as the cache stores it. Every path
// and hash is validated when it is parsed, so none can point outside the cache.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace samovar::hub {

struct ListedFile {
  uint64_t size = 0;
  // Also the name of the file's blob: the SHA-256 of an LFS file, or git's SHA-1 of a small one. Empty if unknown.
  std::string checksum;
  // These two are only stored, for the other programs that read the cache.
  std::string git_id;
  std::string xet_hash;
};

using Listing = std::map<std::string, ListedFile, std::less<>>;

bool is_git_hash(std::string_view text);
bool is_sha256(std::string_view text);

// The commit in a response from /api/models/R/revision. `source` names the server in errors.
std::string parse_commit(std::string_view json, std::string_view source);

// Adds one page of /api/models/R/tree. For a gated model the hub masks the SHA-256 sums there, so they stay empty.
void add_tree_page(Listing& listing, std::string_view json, std::string_view source);

// Read and write the cache's trees/COMMIT.json. Parsing returns nullopt if it is damaged or has another version.
std::optional<Listing> parse_stored_listing(std::string_view json);
std::string format_stored_listing(const Listing& listing);

}  // namespace samovar::hub
