#include "hub/variants.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <set>

#include "base/error.h"

namespace samovar::hub {
namespace {

constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kShardSuffix = "-#####-of-#####.gguf";

std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return upper;
}

// In a pattern, # stands for any digit.
bool starts_like(std::string_view text, std::string_view pattern) {
  return std::ranges::equal(pattern, text.substr(0, pattern.size()),
                            [](char wanted, char c) { return wanted == '#' ? c >= '0' && c <= '9' : c == wanted; });
}

bool is_shard(std::string_view path) {
  return path.size() >= kShardSuffix.size() &&
         starts_like(path.substr(path.size() - kShardSuffix.size()), kShardSuffix);
}

std::string first_shard(std::string path) {
  if (is_shard(path)) path.replace(path.size() - kShardSuffix.size() + 1, 5, "00001");
  return path;
}

std::string_view without_suffix(std::string_view path) {
  if (is_shard(path)) return path.substr(0, path.size() - kShardSuffix.size());
  return path.ends_with(kExtension) ? path.substr(0, path.size() - kExtension.size()) : path;
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// What the file is called, whichever shard is meant and however it is capitalized.
std::string stem_of(std::string_view path) { return upper_case(without_suffix(file_name(path))); }

bool starts_like_quant(std::string_view word) {
  constexpr std::array<std::string_view, 8> kStarts{"Q#", "IQ#", "TQ#", "F##", "BF##", "FP#", "MXFP#", "NVFP#"};
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return starts_like(word, start); });
}

// The last word of the path that reads like a quant. It runs to the next dash, dot or slash, so that Q4_K_M_L is not
// taken for Q4_K_M.
std::string quant_in(std::string_view path) {
  const std::string name = upper_case(without_suffix(path));
  constexpr std::string_view kWordEnds = "-./ ";
  std::string quant;
  for (size_t at = 0; at < name.size(); ++at) {
    const bool starts_word = at == 0 || name[at - 1] == '_' || kWordEnds.find(name[at - 1]) != std::string_view::npos;
    if (!starts_word || !starts_like_quant(std::string_view(name).substr(at))) continue;
    const size_t end = std::min(name.find_first_of(kWordEnds, at), name.size());
    const size_t begin = at >= 3 && name.compare(at - 3, 3, "UD-") == 0 ? at - 3 : at;
    quant = name.substr(begin, end - begin);
    at = end;
  }
  return quant;
}

bool is_model_file(std::string_view path) {
  if (!path.ends_with(kExtension) || upper_case(path).find("MMPROJ") != std::string::npos) return false;
  // "NAME-Q4_K_M-imatrix.gguf" is a model that was made with one; "NAME-BF16-imatrix.gguf" is the matrix itself.
  return stem_of(path).find("IMATRIX") == std::string::npos || quant_in(file_name(path)).find('Q') != std::string::npos;
}

bool is_side_file(std::string_view path) {
  constexpr std::array<std::string_view, 10> kNames{"README.md",
                                                    "config.json",
                                                    "generation_config.json",
                                                    "tokenizer.json",
                                                    "tokenizer_config.json",
                                                    "special_tokens_map.json",
                                                    "modules.json",
                                                    "1_Pooling/config.json",
                                                    "sentence_bert_config.json",
                                                    "config_sentence_transformers.json"};
  return std::ranges::find(kNames, path) != kNames.end() ||
         (path.starts_with("chat_template.") && path == file_name(path));
}

std::vector<Variant> gguf_variants(const Listing& listing) {
  std::set<std::string> entries;
  for (const auto& file : listing) {
    if (is_model_file(file.first)) entries.insert(first_shard(file.first));
  }
  std::vector<Variant> variants;
  std::map<std::string, int> quant_uses;
  std::map<std::string, int> stem_uses;
  for (const std::string& entry : entries) {
    variants.push_back({.entry = entry, .quant = quant_in(entry)});
    ++quant_uses[variants.back().quant];
    ++stem_uses[stem_of(entry)];
  }
  for (Variant& variant : variants) {
    if (!variant.quant.empty() && quant_uses[variant.quant] == 1) {
      variant.tag = variant.quant;
    } else {
      variant.tag = stem_uses[stem_of(variant.entry)] == 1 ? file_name(variant.entry) : variant.entry;
    }
  }
  return variants;
}

template <class Test>
std::vector<Variant> those(const std::vector<Variant>& variants, Test test) {
  std::vector<Variant> found;
  std::ranges::copy_if(variants, std::back_inserter(found), test);
  return found;
}

}  // namespace

std::vector<Variant> variants_in(const Listing& listing) {
  std::vector<Variant> variants = gguf_variants(listing);
  const std::string entry(listing.contains("model.safetensors") ? "model.safetensors" : kSafetensorsIndex);
  if (!listing.contains(entry) || !listing.contains("config.json")) return variants;
  Variant& variant = variants.emplace_back(Variant{.entry = entry, .quant = "safetensors", .tag = "safetensors"});
  for (const auto& file : listing) {
    if (is_side_file(file.first)) variant.side_files.push_back(file.first);
  }
  if (entry == kSafetensorsIndex) variant.side_files.push_back(entry);
  return variants;
}

std::vector<Variant> variants_named(const std::vector<Variant>& variants, std::string_view quant) {
  const std::string path = first_shard(std::string(quant));
  const std::string upper = upper_case(quant.empty() ? kDefaultQuant : quant);
  std::vector<Variant> found = those(variants, [&](const Variant& variant) { return variant.entry == path; });
  if (found.empty()) {
    found = those(variants, [&](const Variant& variant) { return upper_case(variant.quant) == upper; });
  }
  if (!found.empty()) return found;
  if (quant.empty()) return those(variants, [](const Variant& variant) { return !variant.is_gguf(); });
  const std::string stem = upper_case(without_suffix(quant));
  return those(variants, [&](const Variant& variant) { return variant.is_gguf() && stem_of(variant.entry) == stem; });
}

Variant choose_variant(const std::vector<Variant>& variants, const ModelName& name) {
  const std::string& repository = name.repository;
  if (variants.empty()) {
    fail("{} has no GGUF model, and no config.json with model.safetensors or its index. Choose a repository that does.",
         repository);
  }
  const std::vector<Variant> found = variants_named(variants, name.quant);
  if (found.size() == 1) return found.front();
  if (found.empty() && name.quant.empty() && variants.size() == 1) return variants.front();

  const std::string_view quant = name.quant.empty() ? kDefaultQuant : name.quant;
  if (!found.empty()) {
    fail("{} has {} models that match {}. Write {}:NAME with one of: {}.", repository, found.size(), quant, repository,
         list_tags(found));
  }
  if (std::ranges::none_of(variants, &Variant::is_gguf)) {
    fail("{} has safetensors only, and no {} file. Leave out ':{}'; --quant q8_0 or q4_0 quantizes while loading.",
         repository, quant, quant);
  }
  fail("{} has no {} model. Write {}:NAME with one of: {}.", repository, quant, repository, list_tags(variants));
}

std::string list_tags(const std::vector<Variant>& variants) {
  std::string tags;
  for (const Variant& variant : variants) tags += (tags.empty() ? "" : ", ") + variant.tag;
  return tags;
}

}  // namespace samovar::hub
