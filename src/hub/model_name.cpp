#include "hub/model_name.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/percent_encoding.h"
#include "base/strings.h"
#include "hub/environment.h"

namespace samovar::hub {
namespace {

constexpr size_t kLongestPart = 96;

// Validates an owner or repository name. The cache joins the two with "--", so neither may contain that, or start or
// end with a dash.
bool is_part(std::string_view part) {
  const auto is_inner = [](char c) { return c == '-' || c == '.'; };
  const auto is_allowed = [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || is_inner(c);
  };
  return !part.empty() && part.size() <= kLongestPart && std::ranges::all_of(part, is_allowed) &&
         !is_inner(part.front()) && !is_inner(part.back()) && part.find("--") == std::string_view::npos &&
         part.find("..") == std::string_view::npos;
}

// A revision becomes a path under refs/, so it must not be able to leave that folder.
bool is_revision(std::string_view text) {
  const std::string framed = fmt::format("/{}/", text);
  return !contains(framed, "//") && !contains(framed, "/.") &&
         std::ranges::all_of(text, [](unsigned char c) { return c > ' ' && c != 0x7F && c != ':' && c != '@'; });
}

bool skip_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Removes and returns all that precedes the first of `ends`.
std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(taken.size());
  return taken;
}

// Removes a leading URL of the hub, or of the mirror in use, and returns whether there was one.
bool skip_hub_address(std::string_view& text) {
  if (skip_prefix(text, "hf://models/") || skip_prefix(text, "hf://")) return true;
  if (contains(text, "://") && skip_prefix(text, endpoint() + '/')) return true;
  for (const char* scheme : {"https://", "http://", ""}) {
    for (const char* host : {"huggingface.co/", "www.huggingface.co/", "hf.co/"}) {
      if (skip_prefix(text, std::string(scheme) + host)) return true;
    }
  }
  return false;
}

// In a URL, a revision is one path component, except for a pull request's, such as refs/pr/3.
std::string take_revision(std::string_view& path) {
  const std::string prefix = skip_prefix(path, "refs/pr/") ? "refs/pr/" : "";
  return prefix + percent_decoded(take_until(path, "/:"));
}

// The ModelName::quant that selects the model which this file belongs to.
std::string quant_of_file(const std::string& path) {
  if (contains(path, "/") || path.ends_with(".gguf")) return path;
  if (path.starts_with("model") && contains(path, ".safetensors")) return std::string(kSafetensors);
  return path.ends_with(".json") || path.ends_with(".md") ? std::string(kLatest) : path;
}

// Parses what follows the repository in a URL: "tree/REVISION/FOLDER", "blob/REVISION/FILE", or just a GGUF file.
bool read_page(std::string_view path, ModelName& name) {
  const bool is_folder = skip_prefix(path, "tree/") || skip_prefix(path, "commit/");
  if (!is_folder && !skip_prefix(path, "blob/") && !skip_prefix(path, "resolve/") && !skip_prefix(path, "raw/")) {
    name.quant = percent_decoded(path);
    return path.ends_with(".gguf");
  }
  name.revision = take_revision(path);
  if (!skip_prefix(path, "/")) return path.empty();
  name.quant = is_folder ? percent_decoded(path) + '/' : quant_of_file(percent_decoded(path));
  return true;
}

// Reads "@REVISION" and ":QUANT", in either order. A file's name may have an @ of its own.
bool read_suffixes(std::string_view text, ModelName& name) {
  if (skip_prefix(text, "@")) {
    name.revision = percent_decoded(take_until(text, ":"));
    if (name.revision.empty()) return false;
  }
  if (!skip_prefix(text, ":")) return true;
  name.quant = take_until(text, name.revision.empty() && !text.ends_with(".gguf") ? "@" : "");
  return !name.quant.empty() && read_suffixes(text, name);
}

std::optional<ModelName> read_name(std::string_view text) {
  ModelName name;
  const bool is_uri = text.starts_with("hf://");
  if (skip_hub_address(text)) {
    std::string_view query = text;
    text = take_until(query, "?#");
    while (text.ends_with('/')) text.remove_suffix(1);
    if (constexpr std::string_view kGit = ".git"; text.ends_with(kGit)) text.remove_suffix(kGit.size());
    // On a model's web page, the query string names the file that was clicked.
    constexpr std::string_view kShownFile = "show_file_info=";
    if (const size_t at = query.find(kShownFile); at != std::string_view::npos) {
      query.remove_prefix(at + kShownFile.size());
      name.quant = quant_of_file(percent_decoded(take_until(query, "&#")));
    }
  }
  const std::string_view owner = take_until(text, "/");
  skip_prefix(text, "/");
  name.repository = fmt::format("{}/{}", owner, take_until(text, "/@:"));
  // In hf://OWNER/NAME@REVISION/FILE a slash ends the revision.
  if (is_uri && skip_prefix(text, "@")) name.revision = take_revision(text);
  const bool is_understood = skip_prefix(text, "/") ? text.empty() || read_page(text, name) : read_suffixes(text, name);
  if (name.revision == kMainBranch) name.revision.clear();
  const bool is_safe = is_repository_name(name.repository) && (name.revision.empty() || is_revision(name.revision));
  return is_understood && is_safe ? std::optional(name) : std::nullopt;
}

}  // namespace

bool is_repository_name(std::string_view text) {
  const size_t slash = text.find('/');
  return slash != std::string_view::npos && is_part(text.substr(0, slash)) && is_part(text.substr(slash + 1));
}

ModelName ModelName::parse(std::string_view text) {
  if (const std::optional<ModelName> name = read_name(trimmed(text))) return *name;
  // A URL is not quoted in the message, since it may carry credentials.
  if (contains(text, "://")) {
    fail(
        "That address is not of a model or its files on Hugging Face, or on the mirror in HF_ENDPOINT. Write "
        "owner/repository, or download the file and use -m.");
  }
  fail(
      "'{}' is not a Hugging Face model's name. Write owner/repository or owner/repository:quant, or paste its "
      "address.",
      text);
}

std::string ModelName::text() const {
  std::string whole = repository;
  append_with_separator(whole, "@", revision);
  append_with_separator(whole, ":", quant);
  return whole;
}

}  // namespace samovar::hub
