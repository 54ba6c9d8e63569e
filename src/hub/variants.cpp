#include "hub/variants.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <iterator>
#include <map>
#include <optional>
#include <tuple>

#include "base/error.h"
#include "base/strings.h"

namespace samovar::hub {
namespace {

constexpr std::string_view kSecondQuant = "Q8_0";
constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kShardSuffix = "-#####-of-#####.gguf";
constexpr std::array<std::string_view, 4> kDraftKinds{"mtp", "eagle3", "dflash", "dspark"};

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

// With its final slash. Empty for the repository's root.
std::string_view folder_of(std::string_view path) { return path.substr(0, path.size() - file_name(path).size()); }

// The file's name in upper case, without its shard suffix or extension.
std::string stem_of(std::string_view path) { return upper_case(without_suffix(file_name(path))); }

bool starts_like_quant(std::string_view word) {
  constexpr std::array<std::string_view, 9> kStarts{"Q#", "IQ#", "TQ#", "F##", "F8_", "BF##", "FP#", "MXFP#", "NVFP#"};
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return starts_like(word, start); });
}

// The last word of the path that looks like a quant name. A word runs to the next dash, dot, slash or space, so that
// Q4_K_M_L is not mistaken for Q4_K_M.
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

// Whether the path has a word that some publishers give to companion files, and others to whole models.
bool hints_at_companion(std::string_view path) {
  std::string words = fmt::format("-{}-", upper_case(path));
  std::ranges::replace_if(
      words, [](char c) { return c == '/' || c == '.' || c == '_'; }, '-');
  constexpr std::array kHints{"-MTP-",   "-EAGLE3-",    "-DFLASH-", "-DSPARK-",
                              "-DRAFT-", "-PROJECTOR-", "-VISION-", "-LORA-"};
  return std::ranges::any_of(kHints, [&](const char* hint) { return contains(words, hint); });
}

int bits_in(std::string_view quant) {
  const std::string_view digits = quant.substr(std::min(quant.find_first_of("123456789"), quant.size()));
  int bits = 8;
  std::from_chars(digits.data(), digits.data() + digits.size(), bits);
  return bits;
}

// Estimates the parameter count from the file's size and the bits in its quant's name, so that a Q4_K_M file can be
// compared with a BF16 one.
double rough_weight_count(std::string_view path, uint64_t size) {
  return static_cast<double>(size) * 8 / (bits_in(quant_in(path)) + 0.5);
}

// The total size of each GGUF model, keyed by its first shard.
//
// An ambiguous name is settled by size: "m-MTP-Q8_0.gguf" is a draft head if it has under a quarter of the parameters
// of the smallest unambiguous model, and otherwise a model that includes one. If there is no unambiguous model, as in a
// cache that has only some files, the folder's name decides.
std::map<std::string, uint64_t> gguf_models(const Listing& listing) {
  std::map<std::string, uint64_t> sizes;
  for (const auto& [path, file] : listing) {
    if (is_model_file(path)) sizes[first_shard(path)] += file.size;
  }
  std::optional<double> smallest_plain;
  for (const auto& [entry, size] : sizes) {
    const double count = rough_weight_count(entry, size);
    if (!hints_at_companion(entry)) smallest_plain = std::min(count, smallest_plain.value_or(count));
  }
  std::erase_if(sizes, [&](const auto& model) {
    const auto& [entry, size] = model;
    if (!smallest_plain) return is_draft_folder(entry.substr(0, entry.find('/')));
    return hints_at_companion(entry) && rough_weight_count(entry, size) < *smallest_plain / 4;
  });
  return sizes;
}

// Strips the parts of a quant's name that describe its recipe: Unsloth's "UD-" (dynamic), and the "_MOE" of MXFP4_MOE.
std::string_view plain_quant(std::string_view quant) {
  if (quant.starts_with("UD-")) quant.remove_prefix(3);
  if (quant.ends_with("_MOE")) quant.remove_suffix(4);
  return quant;
}

bool is_side_file(std::string_view path) {
  constexpr std::array<std::string_view, 9> kNames{"README.md",
                                                   "config.json",
                                                   "generation_config.json",
                                                   "tokenizer.json",
                                                   "tokenizer_config.json",
                                                   "special_tokens_map.json",
                                                   "modules.json",
                                                   "sentence_bert_config.json",
                                                   "config_sentence_transformers.json"};
  const bool is_pooling = starts_like(path, "#_Pooling/") && path.substr(path.find('/')) == "/config.json";
  return std::ranges::find(kNames, path) != kNames.end() || is_additional_template(path) || is_pooling ||
         is_processor_settings(path) || (path.starts_with("chat_template.") && path == file_name(path));
}

std::vector<Variant> gguf_variants(const Listing& listing) {
  std::vector<Variant> variants;
  std::map<std::string, int> quant_uses;
  std::map<std::string, int> stem_uses;
  for (const auto& [entry, size] : gguf_models(listing)) {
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
std::vector<Variant> filtered(const std::vector<Variant>& variants, Test test) {
  std::vector<Variant> found;
  std::ranges::copy_if(variants, std::back_inserter(found), test);
  return found;
}

}  // namespace

bool asks_for_default(std::string_view quant) { return quant.empty() || lower_cased(quant) == kLatest; }

bool is_companion_file(std::string_view path) {
  const std::string_view name = file_name(path);
  return contains(upper_case(path), "MMPROJ") || std::ranges::count(kDraftKinds, name.substr(0, name.find('-'))) > 0;
}

bool is_draft_folder(std::string_view name) { return std::ranges::count(kDraftKinds, lower_cased(name)) > 0; }

bool is_model_file(std::string_view path) {
  if (!path.ends_with(kExtension) || is_companion_file(path)) return false;
  // "NAME-Q4_K_M-imatrix.gguf" is a model quantized with an importance matrix. "NAME-BF16-imatrix.gguf" is the matrix.
  return !contains(stem_of(path), "IMATRIX") || contains(quant_in(file_name(path)), "Q");
}

bool is_additional_template(std::string_view path) {
  return path.starts_with("additional_chat_templates/") && path.ends_with(".jinja");
}

bool is_processor_settings(std::string_view path) {
  return path == "preprocessor_config.json" || path == "processor_config.json";
}

bool is_projector_file(std::string_view path) {
  return path.ends_with(kExtension) && contains(stem_of(path), "MMPROJ");
}

std::vector<Variant> variants_in(const Listing& listing) {
  std::vector<Variant> variants = gguf_variants(listing);
  const std::string entry(listing.contains("model.safetensors") ? "model.safetensors" : kSafetensorsIndex);
  if (!listing.contains(entry) || !listing.contains("config.json")) return variants;
  const std::string tag(kSafetensors);
  Variant& variant = variants.emplace_back(Variant{.entry = entry, .quant = tag, .tag = tag});
  for (const auto& file : listing) {
    if (is_side_file(file.first)) variant.side_files.push_back(file.first);
  }
  if (entry == kSafetensorsIndex) variant.side_files.push_back(entry);
  return variants;
}

std::vector<Variant> exact_matches(const std::vector<Variant>& variants, std::string_view quant) {
  if (quant.ends_with('/')) {
    return filtered(variants, [&](const Variant& variant) { return variant.entry.starts_with(quant); });
  }
  const std::string path = first_shard(std::string(quant));
  const std::string upper = upper_case(quant.empty() ? kDefaultQuant : quant);
  std::vector<Variant> found = filtered(variants, [&](const Variant& variant) { return variant.entry == path; });
  if (found.empty()) {
    found = filtered(variants, [&](const Variant& variant) { return upper_case(variant.quant) == upper; });
  }
  if (!found.empty()) return found;
  if (quant.empty()) return filtered(variants, [](const Variant& variant) { return !variant.is_gguf(); });
  const std::string stem = upper_case(without_suffix(quant));
  found =
      filtered(variants, [&](const Variant& variant) { return variant.is_gguf() && stem_of(variant.entry) == stem; });
  return found.empty() && asks_for_default(quant) ? exact_matches(variants, "") : found;
}

std::vector<Variant> best_matches(const std::vector<Variant>& variants, std::string_view quant) {
  std::vector<Variant> found = exact_matches(variants, quant);
  if (!found.empty()) return found;
  const std::string upper = upper_case(asks_for_default(quant) ? kDefaultQuant : quant);
  found = filtered(variants, [&](const Variant& variant) { return plain_quant(variant.quant) == upper; });
  if (!found.empty()) return found;
  if (asks_for_default(quant)) return are_one_model(variants) ? variants : best_matches(variants, kSecondQuant);
  return filtered(variants, [&](const Variant& variant) {
    const std::string stem = stem_of(variant.entry);
    return stem.ends_with('-' + upper) || stem.ends_with('.' + upper);
  });
}

bool are_one_model(const std::vector<Variant>& variants) {
  return !variants.empty() && std::ranges::all_of(variants, [&](const Variant& variant) {
    return without_suffix(variant.entry) == without_suffix(variants.front().entry);
  });
}

Variant choose_variant(const std::vector<Variant>& variants, const ModelName& name) {
  const std::string repository = ModelName{.repository = name.repository, .revision = name.revision}.text();
  if (variants.empty()) {
    fail("{} has no GGUF model, and no config.json with model.safetensors or its index. Choose a repository that does.",
         repository);
  }
  const std::vector<Variant> found = best_matches(variants, name.quant);
  if (are_one_model(found)) return std::ranges::min(found, {}, [](const Variant& one) { return is_shard(one.entry); });

  const std::string_view quant = asks_for_default(name.quant) ? kDefaultQuant : name.quant;
  if (!found.empty()) {
    fail("{} has {} models that match {}. Write {}:NAME with one of: {}.", repository, found.size(),
         asks_for_default(name.quant) ? found.front().quant : quant, repository, list_tags(found));
  }
  if (is_companion_file(quant)) {
    fail("{} is a projector or a draft head, and no model by itself. Write {}:NAME with one of: {}.", quant, repository,
         list_tags(variants));
  }
  if (std::ranges::none_of(variants, &Variant::is_gguf) && !quant_in(quant).empty()) {
    fail("{} has safetensors only, and no {} file. Leave out ':{}'; --quant q8_0 or q4_0 quantizes while loading.",
         repository, quant, quant);
  }
  fail("{} has no {} model. Write {}:NAME with one of: {}.", repository, quant, repository, list_tags(variants));
}

std::optional<Variant> prediction_file_in(const Listing& listing, std::string_view quant) {
  const std::vector<Variant> models = best_matches(variants_in(listing), quant);
  const Variant model =
      models.empty() ? Variant{.quant = upper_case(asks_for_default(quant) ? kDefaultQuant : quant)} : models.front();
  std::vector<Variant> files;
  for (const auto& [path, file] : listing) {
    const std::string_view folder = folder_of(path);
    const bool is_near = model.entry.starts_with(folder) || is_draft_folder(folder.substr(0, folder.size() - 1));
    if (is_near && file_name(path).starts_with("mtp-") && path.ends_with(kExtension) && path == first_shard(path))
      files.push_back({.entry = path, .quant = quant_in(path), .tag = path});
  }
  if (files.empty()) return std::nullopt;
  return std::ranges::min(files, {}, [&](const Variant& file) {
    return std::tuple(folder_of(file.entry) != folder_of(model.entry),
                      plain_quant(file.quant) != plain_quant(model.quant),
                      std::abs(bits_in(file.quant) - bits_in(model.quant)));
  });
}

std::optional<Variant> projector_in(const Listing& listing, const Variant& model) {
  std::vector<Variant> files;
  for (const auto& [path, file] : listing) {
    if (model.is_gguf() && is_projector_file(path) && model.entry.starts_with(folder_of(path)) &&
        path == first_shard(path))
      files.push_back({.entry = path, .quant = quant_in(path), .tag = path});
  }
  if (files.empty()) return std::nullopt;
  const int model_bits = bits_in(quant_in(model.entry));
  return std::ranges::min(files, {}, [&](const Variant& file) {
    return std::pair(model.entry.size() - folder_of(file.entry).size(), std::abs(bits_in(file.quant) - model_bits));
  });
}

std::string list_tags(const std::vector<Variant>& variants) {
  std::string tags;
  for (const Variant& variant : variants) tags += (tags.empty() ? "" : ", ") + variant.tag;
  return tags;
}

}  // namespace samovar::hub
