// Reads a tokenizer from Hugging Face's tokenizer.json and the config files next to it.
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/log.h"
#include "base/text_file.h"
#include "text/tokenizer/end_of_turn.h"
#include "text/tokenizer/json_node.h"
#include "text/tokenizer/json_steps.h"
#include "text/tokenizer/parts.h"

namespace samovar {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxTemplateTokens = 64;  // before, between or after the texts

Settings read_sibling_config(const fs::path& file, std::string_view name) {
  const fs::path path = file.parent_path() / name;
  std::error_code ignored;
  return fs::exists(path, ignored) ? Settings::from_json(path.string(), read_text_file(path)) : Settings(path.string());
}

enum class SubwordModelType { bpe, word_piece, unigram };

// Early tokenizer.json files have no model.type, so the type is inferred from the keys that are present.
SubwordModelType type_of(const JsonNode& model) {
  const std::string_view guess = model["merges"]                     ? "BPE"
                                 : model["max_input_chars_per_word"] ? "WordPiece"
                                 : model["unk_id"]                   ? "Unigram"
                                                                     : "WordLevel";
  const std::string_view type = model["type"].text_or(guess);
  if (type == "BPE") return SubwordModelType::bpe;
  if (type == "WordPiece") return SubwordModelType::word_piece;
  if (type == "Unigram") return SubwordModelType::unigram;
  model.unsupported(fmt::format("of the type '{:.80}'", type));
}

// Collects the subword model's tokens and the added tokens by id. The files may list them in any order.
class TokenList {
 public:
  std::vector<TokenEntry> entries;
  std::vector<double> scores;          // [token id]; only for Unigram
  std::vector<AddedToken> raw;         // matched before normalization
  std::vector<AddedToken> normalized;  // matched after normalization

  void read_model(const JsonNode& model) {
    const bool byte_fallback = model["byte_fallback"].flag_or(false);
    const JsonNode vocab = model["vocab"];
    const auto add_token = [&](std::string_view spelling, int64_t id) {
      TokenEntry& entry = entry_at(id, vocab);
      if (entry.kind != TokenKind::unused) vocab.should_be(fmt::format("free of repeated ids, but has {} twice", id));
      entry = {spelling, byte_fallback && parse_byte_token(spelling) ? TokenKind::byte : TokenKind::normal};
    };
    if (type_of(model) != SubwordModelType::unigram) return vocab.for_each_integer_field(add_token);
    vocab.for_each_scored_text([&](std::string_view spelling, double score) {
      add_token(spelling, std::ssize(scores));
      scores.push_back(score);
    });
  }

  void read_added(const JsonNode& list) {
    for (const JsonNode& node : list.items()) {
      const int64_t id = node["id"].integer();
      const std::string_view name = node["content"].text();
      const TokenEntry& entry = entry_at(id, node["id"]);
      if (entry.kind != TokenKind::unused && entry.spelling != name) node["id"].should_be("no other token's id");
      add(id, name, [&](std::string_view flag, bool otherwise) { return node[flag].flag_or(otherwise); });
    }
  }

  // Some models list their newest tokens only in tokenizer_config.json.
  void read_added(const Settings& config) {
    constexpr std::string_view kPrefix = "added_tokens_decoder.";
    for (const auto& [key, value] : config.values()) {
      const auto* name = std::get_if<std::string>(&value);
      if (!key.starts_with(kPrefix) || !key.ends_with(".content") || name == nullptr) continue;
      size_t id = kMaxTokens;
      std::from_chars(&key[kPrefix.size()], &key.back(), id);
      if (id >= kMaxTokens) {
        fail("{}: added_tokens_decoder has an id outside 0 to {}. Repair it or download it again.", config.source(),
             kMaxTokens - 1);
      }
      if (id >= entries.size()) entries.resize(id + 1);
      if (entries[id].kind != TokenKind::unused) continue;
      const std::string stem = key.substr(0, key.rfind('.') + 1);
      add(id, *name, [&](const char* flag, bool otherwise) { return config.flag(stem + flag).value_or(otherwise); });
    }
  }

 private:
  TokenEntry& entry_at(int64_t id, const JsonNode& where) {
    if (static_cast<uint64_t>(id) >= kMaxTokens) {
      where.should_be(fmt::format("within the ids 0 to {}, but has {}", kMaxTokens - 1, id));
    }
    if (static_cast<size_t>(id) >= entries.size()) entries.resize(id + 1);
    return entries[id];
  }

  template <class Flag>
  void add(size_t id, std::string_view name, Flag flag) {
    const bool control = flag("special", false);
    if (entries[id].kind == TokenKind::unused) entries[id] = {name, TokenKind::added};
    if (control) entries[id].kind = TokenKind::control;
    std::vector<AddedToken>& list = flag("normalized", !control) ? normalized : raw;
    list.push_back({.name = std::string(name),
                    .id = id_at<TokenId>(id),
                    .control = control,
                    .single_word = flag("single_word", false),
                    .lstrip = flag("lstrip", false),
                    .rstrip = flag("rstrip", false)});
  }
};

// Infers how to turn tokens back into bytes from the steps that encode text, so the file's "decoder" is not needed.
DetokenizeRules infer_detokenize_rules(const JsonNode& model, const Normalizer& normalizer,
                                       const PreTokenizer& pre_tokenizer) {
  if (pre_tokenizer.find<PreTokenizer::ByteLevel>() != nullptr) return {.byte_level = true};
  if (const auto* step = pre_tokenizer.find<PreTokenizer::Metaspace>()) return {.metaspace = step->replacement};
  if (type_of(model) == SubwordModelType::word_piece) {
    return {.continuing_subword_prefix = std::string(model["continuing_subword_prefix"].text_or("##"))};
  }
  const bool uses_metaspace = normalizer.apply({"a b"}).text.find(kMetaspace) != std::string::npos;
  return {.metaspace = std::string(uses_metaspace ? kMetaspace : "")};
}

TokenId named_token(const JsonNode& name, const Vocabulary& vocabulary) {
  const auto id = vocabulary.find(name.text());
  if (!id) name.should_be("a token of the vocabulary");
  return *id;
}

WordPiece read_word_piece(const JsonNode& model, const Vocabulary& vocabulary) {
  WordPiece word_piece{.continuing_subword_prefix = std::string(model["continuing_subword_prefix"].text_or("##")),
                       .unknown = named_token(model["unk_token"], vocabulary)};
  if (const JsonNode limit = model["max_input_chars_per_word"]) word_piece.max_chars_per_word = limit.integer();
  return word_piece;
}

Bpe read_bpe(const JsonNode& model, const Vocabulary& vocabulary) {
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[key].text_or("").empty()) model[key].unsupported("set for BPE");
  }
  if (model["dropout"] && model["dropout"].real() != 0) model["dropout"].unsupported("above zero");
  std::vector<MergeRule> rules;
  model["merges"].for_each_text_or_pair([&](std::string_view line) { rules.push_back(MergeRule::parse(line)); },
                                        [&](std::string_view left, std::string_view right) {
                                          rules.push_back({left, right});
                                        });
  // Byte-level files often name an unknown token that they neither have nor need.
  return Bpe::from_merges(vocabulary, rules,
                          {.ignore_merges = model["ignore_merges"].flag_or(false),
                           .byte_fallback = model["byte_fallback"].flag_or(false),
                           .unknown = vocabulary.find(model["unk_token"].text_or("")),
                           .fuse_unknown = model["fuse_unk"].flag_or(false)});
}

Unigram read_unigram(const JsonNode& model, const Vocabulary& vocabulary, std::vector<double> scores) {
  if (!model["unk_id"]) model.unsupported("a Unigram model without an unk_id");
  return {vocabulary,
          std::move(scores),
          {.unknown = vocabulary.checked_id(model["unk_id"].integer(), "unk_id"),
           .byte_fallback = model["byte_fallback"].flag_or(false)}};
}

// Returns the special tokens before, between and after the texts of a TemplateProcessing template: n + 1 lists for n
// texts. `name` is "single" or "pair".
std::vector<std::vector<TokenId>> tokens_around_texts(const JsonNode& node, std::string_view name,
                                                      const Vocabulary& vocabulary) {
  std::vector<std::vector<TokenId>> groups(1);
  for (const JsonNode& item : node[name].items()) {
    if (item["Sequence"]) {
      groups.emplace_back();
      continue;
    }
    const JsonNode token = node["special_tokens"][item["SpecialToken"]["id"].text()];
    for (const JsonNode& id : token["ids"].items()) {
      groups.back().push_back(vocabulary.checked_id(id.integer(), "a token of its post_processor"));
    }
    if (groups.back().size() > kMaxTemplateTokens) {
      node.unsupported(fmt::format("longer than {} tokens", kMaxTemplateTokens));
    }
  }
  return groups;
}

void read_template(const JsonNode& node, TokenizerParts& parts) {
  const auto single = tokens_around_texts(node, "single", parts.vocabulary);
  if (single.size() != 2) node["single"].unsupported("a template that does not hold the text exactly once");
  parts.prefix_tokens = single.front();
  parts.suffix_tokens = single.back();
  // Only encoder models take pairs, and they always end a text with a special token.
  if (parts.suffix_tokens.empty()) return;
  const auto pair = tokens_around_texts(node, "pair", parts.vocabulary);
  parts.pair.separator = pair.size() == 3 ? pair[1] : parts.suffix_tokens;
  for (const JsonNode& item : node["pair"].items()) {
    if (const JsonNode text = item["Sequence"]) parts.pair.second_has_type_1 = text["type_id"].integer() != 0;
  }
}

// Returns whether the post-processor defines the special tokens around a text.
bool read_post_processor(const JsonNode& node, TokenizerParts& parts) {
  const std::string_view type = node["type"].text();
  if (type == "ByteLevel") return false;  // it only adjusts offsets
  if (type == "Sequence") {
    size_t template_count = 0;
    for (const JsonNode& item : node["processors"].items()) {
      if (read_post_processor(item, parts) && ++template_count > 1) item.unsupported("a second template");
    }
    return template_count > 0;
  }
  if (type == "TemplateProcessing") {
    read_template(node, parts);
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    const auto token = [&](std::string_view role) {
      const std::vector<JsonNode> name_and_id = node[role].items();
      if (name_and_id.size() != 2) node[role].should_be("a name and an id");
      return parts.vocabulary.checked_id(name_and_id[1].integer(), role);
    };
    parts.prefix_tokens = {token("cls")};
    parts.suffix_tokens = {token("sep")};
    const bool is_bert = type == "BertProcessing";
    parts.pair = {.separator = std::vector(is_bert ? 1 : 2, token("sep")), .second_has_type_1 = is_bert};
  } else {
    node.unsupported(fmt::format("of the type '{:.80}'", type));
  }
  return true;
}

// The tokens that the config files assign to a role such as "eos". Within each file, those given by name (eos_token)
// come before those given by id (eos_token_id).
std::vector<TokenId> tokens_in_role(const std::string& role, std::span<const Settings> files,
                                    const Vocabulary& vocabulary) {
  std::vector<TokenId> ids;
  for (const Settings& file : files) {
    const auto add = [&](std::optional<TokenId> id) {
      if (id) {
        ids.push_back(*id);
        return;
      }
      log_warning("{} has an entry for the {} token that is not in the vocabulary. It is ignored.", file.source(),
                  role);
    };
    for (const std::string& key : {role + "_token", role + "_token.content"}) {
      if (const auto name = file.text(key); name && !name->empty()) add(vocabulary.find(*name));
    }
    for (const int64_t number : file.one_or_more_integers(role + "_token_id")) {
      if (number < 0) continue;  // a negative id means "no token"
      add(static_cast<size_t>(number) < vocabulary.size() ? std::optional(id_at<TokenId>(number)) : std::nullopt);
    }
  }
  return ids;
}

void read_roles(std::span<const Settings> files, TokenizerParts& parts) {
  const std::vector<TokenId> starts = tokens_in_role("bos", files, parts.vocabulary);
  const std::vector<TokenId> ends = tokens_in_role("eos", files, parts.vocabulary);
  if (!starts.empty() || !parts.prefix_tokens.empty())
    parts.bos = starts.empty() ? parts.prefix_tokens.front() : starts.front();
  if (!ends.empty() || !parts.suffix_tokens.empty())
    parts.eos = ends.empty() ? parts.suffix_tokens.back() : ends.front();
  parts.eog_tokens = well_known_eot_tokens(parts.vocabulary);
  parts.eog_tokens.insert(parts.eog_tokens.end(), ends.begin(), ends.end());
  if (parts.eos) parts.eog_tokens.push_back(*parts.eos);
}

// Returns `id` if tokenizer_config.json sets add_<role>_token, and otherwise no tokens.
std::vector<TokenId> token_if_enabled(const Settings& config, std::string_view role, std::optional<TokenId> id) {
  if (!config.flag(fmt::format("add_{}_token", role)).value_or(false)) return {};
  if (!id) config.fail_missing(fmt::format("{}_token", role));
  return {*id};
}

}  // namespace

TokenizerParts read_json_tokenizer(const fs::path& file) {
  const JsonNode root = JsonNode::parse(file);
  const std::array settings{read_sibling_config(file, "tokenizer_config.json"),
                            read_sibling_config(file, "generation_config.json"),
                            read_sibling_config(file, "config.json")};
  const Settings& config = settings.front();
  const JsonNode model = root["model"];
  const SubwordModelType type = type_of(model);
  Normalizer normalizer = read_normalizer(root["normalizer"]);
  PreTokenizer pre_tokenizer = read_pre_tokenizer(root["pre_tokenizer"]);

  TokenList tokens;
  tokens.read_model(model);
  tokens.read_added(root["added_tokens"]);
  tokens.read_added(config);
  for (AddedToken& token : tokens.normalized) token.name = normalizer.apply({token.name}).text;

  TokenizerParts parts{{file.string(), tokens.entries, infer_detokenize_rules(model, normalizer, pre_tokenizer)}};
  parts.added_tokens = AddedTokens(parts.vocabulary, std::move(tokens.raw));
  parts.normalized_added_tokens = AddedTokens(parts.vocabulary, std::move(tokens.normalized));
  parts.adds_space_prefix = type == SubwordModelType::word_piece ||
                            pre_tokenizer.find<PreTokenizer::AddPrefix>() != nullptr ||
                            normalizer.apply({"a"}).text.starts_with(kMetaspace);
  parts.normalizer = std::move(normalizer);
  parts.pre_tokenizer = std::move(pre_tokenizer);
  if (type == SubwordModelType::bpe) parts.subword_model = read_bpe(model, parts.vocabulary);
  if (type == SubwordModelType::word_piece) parts.subword_model = read_word_piece(model, parts.vocabulary);
  if (type == SubwordModelType::unigram)
    parts.subword_model = read_unigram(model, parts.vocabulary, std::move(tokens.scores));

  const bool has_template = root["post_processor"] && read_post_processor(root["post_processor"], parts);
  read_roles(settings, parts);
  if (!has_template) {
    parts.prefix_tokens = token_if_enabled(config, "bos", parts.bos);
    parts.suffix_tokens = token_if_enabled(config, "eos", parts.eos);
    parts.pair.separator = parts.suffix_tokens;
  }
  return parts;
}

TokenizerParts read_folder_tokenizer(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::exists(folder / "tokenizer.json", ignored)) {
    fail("{} has no tokenizer.json. Download it, or write it with transformers' save_pretrained.", folder.string());
  }
  return read_json_tokenizer(folder / "tokenizer.json");
}

}  // namespace samovar
