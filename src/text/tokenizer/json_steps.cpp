#include "text/tokenizer/json_steps.h"

#include "base/base64.h"
#include "base/error.h"
#include "base/sizes.h"
#include "base/utf8.h"

namespace samovar {
namespace {

using Behavior = PreTokenizer::Behavior;

constexpr size_t kMaxSteps = 64;
constexpr size_t kLongestBase64 = 16 * kMiB;

void limit_steps(const JsonNode& node, size_t count) {
  if (count > kMaxSteps) node.unsupported(fmt::format("a step beyond the first {}", kMaxSteps));
}

Pattern read_pattern(const JsonNode& node) {
  const bool regex = static_cast<bool>(node["Regex"]);
  const std::string_view source = node[regex ? "Regex" : "String"].text();
  try {
    return regex ? Pattern::regex(source) : Pattern::literal(source);
  } catch (const Error& error) {
    node.unsupported(fmt::format("the pattern '{:.80}' ({})", source, error.what()));
  }
}

std::string read_character(const JsonNode& node) {
  const std::string_view text = node.text();
  if (text.empty() || first_character(text).size != text.size()) node.should_be("one character");
  return std::string(text);
}

std::string read_base64(const JsonNode& node) {
  const std::string_view text = node.text();
  if (text.size() > kLongestBase64) node.unsupported(fmt::format("longer than {}", format_bytes(kLongestBase64)));
  std::optional<std::string> bytes = base64_decoded(text);
  if (!bytes) node.should_be("base64");
  return std::move(*bytes);
}

// Some models that do not normalize still have a Precompiled step, with an empty charsmap.
void add_precompiled(Normalizer& normalizer, const JsonNode& node) {
  if (node.text_or("").empty()) return;
  auto charsmap = Charsmap::parse(read_base64(node));
  if (!charsmap) node.should_be("a charsmap of SentencePiece");
  normalizer.steps.emplace_back(Normalizer::Precompiled{.charsmap = std::move(*charsmap), .by_grapheme = true});
}

Behavior read_behavior(const JsonNode& node) {
  const std::string_view name = node.text_or("Isolated");
  if (name == "Isolated") return Behavior::isolated;
  if (name == "Removed") return Behavior::removed;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  node.unsupported(fmt::format("'{:.80}'", name));
}

void add_steps(Normalizer& normalizer, const JsonNode& node) {
  auto& steps = normalizer.steps;
  const std::string_view type = node["type"].text();
  if (type == "Sequence") {
    for (const JsonNode& item : node["normalizers"].items()) add_steps(normalizer, item);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    steps.emplace_back(Normalizer::UnicodeForm{type.ends_with('C'), type.starts_with("NFK")});
  } else if (type == "Replace") {
    steps.emplace_back(Normalizer::Replace{read_pattern(node["pattern"]), std::string(node["content"].text())});
  } else if (type == "Prepend") {
    steps.emplace_back(Normalizer::Prepend{std::string(node["prepend"].text())});
  } else if (type == "Strip") {
    steps.emplace_back(Normalizer::Strip{node["strip_left"].flag_or(true), node["strip_right"].flag_or(true)});
  } else if (type == "Precompiled") {
    add_precompiled(normalizer, node["precompiled_charsmap"]);
  } else if (type == "Lowercase") {
    steps.emplace_back(Normalizer::EachCharacter::lowercase);
  } else if (type == "StripAccents") {
    steps.emplace_back(Normalizer::EachCharacter::drop_combining_marks);
  } else if (type == "BertNormalizer") {
    const bool lowercase = node["lowercase"].flag_or(true);
    normalizer.add_bert_steps({.clean = node["clean_text"].flag_or(true),
                               .separate_ideographs = node["handle_chinese_chars"].flag_or(true),
                               .strip_accents = node["strip_accents"].flag_or(lowercase),
                               .lowercase = lowercase});
  } else {
    node.unsupported(fmt::format("of the type '{:.80}'", type));
  }
  limit_steps(node, steps.size());
}

void add_byte_level(PreTokenizer& pre_tokenizer, const JsonNode& node) {
  // Each ByteLevel step can double the text's size, so only one is allowed.
  if (pre_tokenizer.find<PreTokenizer::ByteLevel>() != nullptr) node.unsupported("a second ByteLevel step");
  if (node["add_prefix_space"].flag_or(true)) pre_tokenizer.steps.emplace_back(PreTokenizer::AddPrefix{" "});
  if (node["use_regex"].flag_or(true)) pre_tokenizer.add_split(kGpt2Pattern);
  pre_tokenizer.steps.emplace_back(PreTokenizer::ByteLevel{});
}

void add_metaspace(PreTokenizer& pre_tokenizer, const JsonNode& node) {
  const std::string replacement = read_character(node["replacement"]);
  pre_tokenizer.steps.emplace_back(PreTokenizer::Metaspace{replacement});
  const std::string_view scheme = node["prepend_scheme"].text_or("always");
  if (scheme != "always" && scheme != "first" && scheme != "never") {
    node["prepend_scheme"].should_be("always, first or never");
  }
  if (scheme != "never" && node["add_prefix_space"].flag_or(true)) {
    pre_tokenizer.steps.emplace_back(
        PreTokenizer::AddPrefix{.prefix = replacement, .only_at_start = scheme == "first"});
  }
  if (node["split"].flag_or(true)) {
    pre_tokenizer.steps.emplace_back(PreTokenizer::Split{Pattern::literal(replacement), Behavior::merged_with_next});
  }
}

void add_steps(PreTokenizer& pre_tokenizer, const JsonNode& node) {
  using Split = PreTokenizer::Split;
  auto& steps = pre_tokenizer.steps;
  const std::string_view type = node["type"].text();
  if (type == "Sequence") {
    for (const JsonNode& item : node["pretokenizers"].items()) add_steps(pre_tokenizer, item);
  } else if (type == "Split") {
    steps.emplace_back(
        Split{read_pattern(node["pattern"]), read_behavior(node["behavior"]), node["invert"].flag_or(false)});
  } else if (type == "ByteLevel") {
    add_byte_level(pre_tokenizer, node);
  } else if (type == "Metaspace") {
    add_metaspace(pre_tokenizer, node);
  } else if (type == "Digits") {
    pre_tokenizer.add_split(node["individual_digits"].flag_or(false) ? R"(\p{N})" : R"(\p{N}+)");
  } else if (type == "Punctuation") {
    pre_tokenizer.add_split(kPunctuationPattern, read_behavior(node["behavior"]));
  } else if (type == "BertPreTokenizer") {
    pre_tokenizer.add_bert_steps();
  } else if (type == "WhitespaceSplit") {
    pre_tokenizer.add_split(R"(\s+)", Behavior::removed);
  } else if (type == "Whitespace") {
    pre_tokenizer.add_split(R"(\s+)", Behavior::removed);
    pre_tokenizer.add_split(R"([\w\x{200C}\x{200D}]+)");
  } else if (type == "CharDelimiterSplit") {
    steps.emplace_back(Split{Pattern::literal(read_character(node["delimiter"])), Behavior::removed});
  } else {
    node.unsupported(fmt::format("of the type '{:.80}'", type));
  }
  limit_steps(node, steps.size());
}

}  // namespace

Normalizer read_normalizer(const JsonNode& section) {
  Normalizer normalizer;
  if (section) add_steps(normalizer, section);
  return normalizer;
}

PreTokenizer read_pre_tokenizer(const JsonNode& section) {
  PreTokenizer pre_tokenizer;
  if (section) add_steps(pre_tokenizer, section);
  return pre_tokenizer;
}

}  // namespace samovar
