#include "hub/listing.h"

#include <simdjson.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace samovar::hub {
namespace {

constexpr size_t kLongestPath = 1024;
constexpr uint64_t kLargestFile = uint64_t{1} << 46;  // keeps sums of sizes far from overflow

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_safe_relative_path(std::string_view path) {
  const std::string framed = fmt::format("/{}/", path);
  const auto has = [&](std::string_view part) { return framed.find(part) != std::string::npos; };
  return path.size() <= kLongestPath && !has("//") && !has("/./") && !has("/../") &&
         std::ranges::none_of(path, [](char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7F; });
}

bool is_valid(std::string_view path, const ListedFile& file) {
  return is_safe_relative_path(path) && file.size <= kLargestFile && is_git_hash(file.git_id) &&
         (file.checksum.empty() || file.checksum == file.git_id || is_sha256(file.checksum));
}

// Empty if the value is absent or not a string.
std::string text_of(simdjson::simdjson_result<simdjson::dom::element> value) {
  std::string_view text;
  return value.get(text) == simdjson::SUCCESS ? std::string(text) : std::string();
}

std::string hash_or_nothing(const std::string& text) { return is_sha256(text) ? text : std::string(); }

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') json += '\\';
    json += c;
  }
  return json + '"';
}

[[noreturn]] void fail_unexpected_response(std::string_view source, std::string_view expected) {
  fail("{} did not answer with {}, as a Hugging Face hub does. Check HF_ENDPOINT and the proxy.", source, expected);
}

}  // namespace

bool is_git_hash(std::string_view text) { return is_hex(text, 40); }
bool is_sha256(std::string_view text) { return is_hex(text, 64); }

std::string parse_commit(std::string_view json, std::string_view source) {
  simdjson::dom::parser parser;
  const simdjson::padded_string padded(json);
  std::string commit = text_of(parser.parse(padded)["sha"]);
  if (!is_git_hash(commit)) fail_unexpected_response(source, "a commit");
  return commit;
}

void add_tree_page(Listing& listing, std::string_view json, std::string_view source) {
  try {
    simdjson::dom::parser parser;
    const simdjson::padded_string padded(json);
    for (const simdjson::dom::element entry : simdjson::dom::array(parser.parse(padded))) {
      if (text_of(entry["type"]) != "file") continue;
      ListedFile file{.size = static_cast<uint64_t>(entry["size"]), .git_id = text_of(entry["oid"])};
      file.checksum = entry["lfs"].is_object() ? text_of(entry["lfs"]["oid"]) : file.git_id;
      if (file.checksum.starts_with('*')) file.checksum.clear();
      file.xet_hash = hash_or_nothing(text_of(entry["xetHash"]));
      std::string path = text_of(entry["path"]);
      if (!is_valid(path, file)) {
        fail("{} lists the file '{}' with an invalid path, size or hash. Check HF_ENDPOINT and the proxy.", source,
             escape_controls(path.substr(0, kLongestPath)));
      }
      listing.insert_or_assign(std::move(path), std::move(file));
    }
  } catch (const simdjson::simdjson_error&) {
    fail_unexpected_response(source, "a list of files");
  }
}

std::optional<Listing> parse_stored_listing(std::string_view json) {
  try {
    simdjson::dom::parser parser;
    const simdjson::padded_string padded(json);
    const simdjson::dom::element root = parser.parse(padded);
    if (static_cast<uint64_t>(root["format_version"]) != 1) return std::nullopt;
    Listing listing;
    for (const auto field : simdjson::dom::object(root["files"])) {
      ListedFile file{.size = static_cast<uint64_t>(field.value["size"]),
                      .checksum = text_of(field.value["lfs_sha256"]),
                      .git_id = text_of(field.value["blob_id"]),
                      .xet_hash = hash_or_nothing(text_of(field.value["xet_hash"]))};
      if (file.checksum.empty()) file.checksum = file.git_id;
      if (!is_valid(field.key, file)) return std::nullopt;
      listing.emplace(field.key, std::move(file));
    }
    return listing;
  } catch (const simdjson::simdjson_error&) {
    return std::nullopt;
  }
}

std::string format_stored_listing(const Listing& listing) {
  std::string entries;
  for (const auto& [path, file] : listing) {
    if (!entries.empty()) entries += ",\n";
    entries += fmt::format(R"( {}: {{"size": {}, "blob_id": "{}")", json_string(path), file.size, file.git_id);
    if (is_sha256(file.checksum)) {
      entries += fmt::format(R"(, "lfs_sha256": "{}", "lfs_size": {})", file.checksum, file.size);
    }
    if (!file.xet_hash.empty()) entries += fmt::format(R"(, "xet_hash": "{}")", file.xet_hash);
    entries += '}';
  }
  return "{\"format_version\": 1, \"files\": {\n" + entries + "\n}}\n";
}

}  // namespace samovar::hub
