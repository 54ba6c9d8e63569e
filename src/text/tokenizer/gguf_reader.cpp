// Reads a tokenizer from the tokenizer.ggml.* keys of a GGUF file.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "text/tokenizer/end_of_turn.h"
#include "text/tokenizer/gguf_conventions.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/pre_tokenizer_detection.h"

namespace samovar {
namespace {

std::string key_of(std::string_view name) { return gguf_tokenizer_key(name); }

TokenKind kind_of(const Settings& metadata, int64_t type) {
  if (static_cast<uint64_t>(type) >= kKindsByGgufType.size()) {
    fail("{} has a token of the unknown type {}. Its tokenizer is damaged; download it again.", metadata.source(),
         type);
  }
  return kKindsByGgufType[type];
}

Vocabulary read_vocabulary(const Settings& metadata, bool byte_level) {
  const Settings::Texts* spellings = metadata.texts(key_of("tokens"));
  if (spellings == nullptr) metadata.fail_missing(key_of("tokens"));
  const Settings::Integers* types = metadata.integers(key_of("token_type"));
  if (types != nullptr && types->size() != spellings->size()) {
    fail("{} has {} token types for {} tokens. Its tokenizer is damaged; download it again.", metadata.source(),
         types->size(), spellings->size());
  }
  std::vector<TokenEntry> entries;
  entries.reserve(spellings->size());
  for (const std::string& spelling : *spellings) {
    TokenKind kind = types != nullptr ? kind_of(metadata, (*types)[entries.size()]) : TokenKind::normal;
    // Older converters did not set the token type of end-of-turn tokens and byte tokens.
    if (is_eot_name(spelling)) kind = TokenKind::control;
    if (!byte_level && parse_byte_token(spelling)) kind = TokenKind::byte;
    entries.push_back({spelling, kind});
  }
  return {metadata.source(), entries, {byte_level, std::string(byte_level ? "" : kMetaspace)}};
}

std::string kind_of_tokenizer(const Settings& metadata) {
  const auto model = metadata.text(key_of("model"));
  if (!model) metadata.fail_missing(key_of("model"));
  if (model == "llama" && metadata.text(key_of("pre")) == "gemma4") return "gemma4";  // as Ollama writes it
  if (model != "gpt2" && model != "llama" && model != "gemma4" && model != "t5" && model != "bert") {
    fail(
        "{} has a tokenizer of the kind '{:.80}', and samovar reads 'gpt2', 'llama', 'gemma4', 't5' and 'bert'. Use "
        "another model.",
        metadata.source(), escape_controls(*model));
  }
  return *model;
}

// Fills in `parts`, whose vocabulary is already read. There is one method for each tokenizer.ggml.model. In llama.cpp's
// terms, byte-level is the vocabulary type BPE, SentencePiece is SPM, Unigram is UGM and WordPiece is WPM.
class GgufReader {
 public:
  GgufReader(const Settings& metadata, TokenizerParts& parts) : metadata_(metadata), parts_(parts) {}

  void read_byte_level() {
    const PreTokenizerPreset& preset = choose_preset();
    read_unicode_form(preset.nfc);
    read_case_and_accents();
    read_charsmap_and_spaces();
    if (flag("add_space_prefix", false)) {
      // Converters copy this flag from tokenizer_config.json even where the tokenizer ignores it. They choose the
      // pre-tokenizer's name from the real tokenizer's output, so the name is what counts.
      log_warning("{} sets add_space_prefix for byte-level BPE. As in llama.cpp, no space is added.",
                  metadata_.source());
    }
    parts_.pre_tokenizer = preset.pre_tokenizer();
    parts_.subword_model = Bpe::from_merges(parts_.vocabulary, merges(), {.ignore_merges = preset.ignore_merges});

    parts_.bos = role_token("bos");
    parts_.eos = role_token("eos");
    set_special_tokens(flag("add_bos_token", preset.adds_bos && parts_.bos), flag("add_eos_token", false));
  }

  void read_sentence_piece() {
    // Gemma puts no space before a text, but Ollama's Gemma files lack the add_space_prefix key that would say so.
    read_sentence_piece_steps(!is_gemma());
    parts_.subword_model = Bpe::from_scores(parts_.vocabulary, scores(), byte_fallback_options());

    parts_.bos = role_token("bos", "<s>");
    parts_.eos = role_token("eos", "</s>");
    set_special_tokens(flag("add_bos_token", parts_.bos.has_value()), flag("add_eos_token", false));
  }

  void read_gemma4() {
    read_sentence_piece_steps(false);
    parts_.subword_model = Bpe::from_merges(parts_.vocabulary, merges(), byte_fallback_options());

    parts_.bos = role_token("bos", "<bos>");
    parts_.eos = role_token("eos", "<eos>");
    // Gemma 4 always needs BOS, although its earliest GGUF files say add_bos_token = false.
    set_special_tokens(parts_.bos.has_value(), flag("add_eos_token", false));
  }

  void read_unigram() {
    read_sentence_piece_steps(false);
    const bool has_bytes = parts_.vocabulary.find(byte_token_spelling(0)).has_value();
    parts_.subword_model = Unigram(parts_.vocabulary, scores(),
                                   {.unknown = required_role_token("unknown", "<unk>"), .byte_fallback = has_bytes});

    parts_.bos = role_token("bos", "<s>");
    parts_.eos = role_token("eos", "</s>");
    set_special_tokens(flag("add_bos_token", false), flag("add_eos_token", true));
  }

  void read_word_piece() {
    // Older converters omit normalizer.lowercase. Its default is inferred: only a cased vocabulary has capitals.
    const bool lowercase = flag("normalizer.lowercase", !parts_.vocabulary.find(std::string(kMetaspace) + 'A'));
    read_unicode_form();
    read_charsmap_and_spaces();
    parts_.normalizer.add_bert_steps(
        {.strip_accents = flag("normalizer.strip_accents", lowercase), .lowercase = lowercase});
    parts_.pre_tokenizer.add_bert_steps();
    parts_.adds_space_prefix = true;
    parts_.subword_model =
        WordPiece{.word_start_prefix = std::string(kMetaspace), .unknown = required_role_token("unknown", "[UNK]")};

    // BERT always has [CLS] and [SEP], whatever the add_*_token flags say, and one [SEP] between the texts of a pair.
    parts_.bos = role_token("cls") ? role_token("cls") : role_token("bos", "[CLS]");
    parts_.eos = role_token("seperator") ? role_token("seperator") : role_token("eos", "[SEP]");  // GGUF's spelling
    if (parts_.bos) parts_.prefix_tokens = {*parts_.bos};
    if (parts_.eos) parts_.suffix_tokens = {*parts_.eos};
    parts_.pair.separator = parts_.suffix_tokens;
  }

  void read_added_tokens() {
    const bool phi3 = metadata_.text("general.architecture") == "phi3" && metadata_.text(key_of("model")) == "llama";
    std::vector<AddedToken> tokens;
    for (size_t index = 0; index < parts_.vocabulary.size(); ++index) {
      const auto id = id_at<TokenId>(index);
      const TokenKind kind = parts_.vocabulary.kind(id);
      if (kind != TokenKind::control && kind != TokenKind::added) continue;
      const std::string_view name = parts_.vocabulary.spelling(id);
      const bool rstrip = phi3 && phi3_has_rstrip(name);
      tokens.push_back({.name = std::string(name), .id = id, .control = kind == TokenKind::control, .rstrip = rstrip});
    }
    add_user_defined_by_score(tokens);
    parts_.added_tokens = AddedTokens(parts_.vocabulary, std::move(tokens));
  }

  void read_eog_tokens() {
    parts_.eog_tokens = well_known_eot_tokens(parts_.vocabulary);
    for (const auto id : {parts_.eos, role_token("eot"), role_token("eom")}) {
      if (id) parts_.eog_tokens.push_back(*id);
    }
    const std::string list = key_of("eos_token_ids");  // written by Ollama
    for (const int64_t number : metadata_.one_or_more_integers(list)) {
      parts_.eog_tokens.push_back(parts_.vocabulary.checked_id(number, list));
    }
  }

 private:
  bool flag(std::string_view name, bool otherwise) const { return metadata_.flag(key_of(name)).value_or(otherwise); }

  // The token in tokenizer.ggml.<role>_token_id. If that key is missing, the token spelled `usual_name`, if any.
  std::optional<TokenId> role_token(std::string_view role, std::string_view usual_name = {}) const {
    const std::string key = key_of(fmt::format("{}_token_id", role));
    const auto number = metadata_.integer(key);
    if (!number) return parts_.vocabulary.find(usual_name);
    if (*number == -1 || *number == UINT32_MAX) return std::nullopt;  // converters' values for "no token"
    return parts_.vocabulary.checked_id(*number, key);
  }

  TokenId required_role_token(std::string_view role, std::string_view usual_name) const {
    const auto id = role_token(role, usual_name);
    if (!id) metadata_.fail_missing(key_of(fmt::format("{}_token_id", role)));
    return *id;
  }

  bool is_gemma() const { return metadata_.text("general.architecture").value_or("").starts_with("gemma"); }

  const PreTokenizerPreset& choose_preset() const {
    std::string name = metadata_.text(key_of("pre")).value_or("");
    if (!has_pre_tokenizer_name(metadata_)) {
      if (const PreTokenizerPreset* recognized = detect_preset(metadata_)) return *recognized;
      log_warning(
          "{} does not name its pre-tokenizer, so text may be split unlike in training. Get a newer conversion.",
          metadata_.source());
      name = "default";
    }
    const PreTokenizerPreset* preset = find_preset(name);
    if (preset == nullptr) {
      fail("{} uses the pre-tokenizer '{:.80}', which samovar does not know. Use the model's Hugging Face folder.",
           metadata_.source(), escape_controls(name));
    }
    return *preset;
  }

  std::vector<MergeRule> merges() const {
    const Settings::Texts* lines = metadata_.texts(key_of("merges"));
    if (lines == nullptr) metadata_.fail_missing(key_of("merges"));
    std::vector<MergeRule> rules;
    rules.reserve(lines->size());
    for (const std::string& line : *lines) rules.push_back(MergeRule::parse(line));
    return rules;
  }

  const Settings::Reals& scores() const {
    const Settings::Reals* scores = metadata_.reals(key_of("scores"));
    if (scores == nullptr) metadata_.fail_missing(key_of("scores"));
    if (scores->size() != parts_.vocabulary.size()) {
      parts_.vocabulary.damaged(fmt::format("has {} scores for {} tokens", scores->size(), parts_.vocabulary.size()));
    }
    return *scores;
  }

  BpeOptions byte_fallback_options() const {
    return {
        .byte_fallback = true, .unknown = role_token("unknown", "<unk>").value_or(TokenId{0}), .fuse_unknown = true};
  }

  void read_unicode_form(bool usually_nfc = false) {
    const bool nfkc = flag("normalizer.nfkc", false);
    if (!nfkc && !flag("normalizer.nfc", usually_nfc)) return;
    parts_.normalizer.steps.emplace_back(Normalizer::UnicodeForm{.compose = true, .compatibility = nfkc});
  }

  void read_case_and_accents() {
    parts_.normalizer.add_bert_steps({.clean = false,
                                      .separate_ideographs = false,
                                      .strip_accents = flag("normalizer.strip_accents", false),
                                      .lowercase = flag("normalizer.lowercase", false)});
  }

  void read_charsmap_and_spaces() {
    auto& steps = parts_.normalizer.steps;
    const Settings::Integers* bytes = metadata_.integers(key_of("precompiled_charsmap"));
    if (bytes != nullptr && !bytes->empty()) {
      auto charsmap = Charsmap::parse({bytes->begin(), bytes->end()});
      if (!charsmap) parts_.vocabulary.damaged("has a precompiled_charsmap that is no charsmap of SentencePiece");
      steps.emplace_back(Normalizer::Precompiled{std::move(*charsmap)});
    }
    if (flag("remove_extra_whitespaces", false)) {
      steps.emplace_back(Normalizer::Replace{Pattern::regex(" {2,}"), " "});
      steps.emplace_back(Normalizer::Replace{Pattern::regex(R"(\A | \z)"), ""});
    }
  }

  // Newer converters copy prepend_scheme from tokenizer.json's Metaspace. With "first", as in Mistral, a text that
  // follows a control token gets no space.
  void read_sentence_piece_steps(bool usually_adds_space_prefix) {
    read_unicode_form();
    read_case_and_accents();
    read_charsmap_and_spaces();
    const std::string metaspace(kMetaspace);
    const std::string scheme = metadata_.text(key_of("metaspace.prepend_scheme")).value_or("never");
    if (scheme != "always" && scheme != "first" && scheme != "never") {
      parts_.vocabulary.damaged("has a metaspace.prepend_scheme other than always, first or never");
    }
    parts_.pre_tokenizer.steps.emplace_back(PreTokenizer::Metaspace{metaspace});
    parts_.adds_space_prefix = flag("add_space_prefix", usually_adds_space_prefix || scheme != "never");
    if (!parts_.adds_space_prefix) return;
    if (scheme == "never") {
      parts_.normalizer.steps.emplace_back(Normalizer::Prepend{metaspace});
    } else {
      parts_.pre_tokenizer.steps.emplace_back(PreTokenizer::AddPrefix{metaspace, scheme == "first"});
    }
  }

  // SentencePiece matches user-defined symbols, such as Gemma's <table>, before it merges. Ollama writes them as normal
  // tokens, but their score identifies them: it is +0, while the scores of merged tokens count down from -0.
  void add_user_defined_by_score(std::vector<AddedToken>& tokens) const {
    if (!is_gemma() || metadata_.has(key_of("add_space_prefix")) || kind_of_tokenizer(metadata_) != "llama") return;
    const Settings::Reals& all = scores();
    if (std::ranges::none_of(all, [](double score) { return score < 0; })) return;
    for (size_t index = 0; index < all.size(); ++index) {
      const auto id = id_at<TokenId>(index);
      if (all[index] != 0 || std::signbit(all[index]) || parts_.vocabulary.kind(id) != TokenKind::normal) continue;
      tokens.push_back({.name = std::string(parts_.vocabulary.piece(id)), .id = id});
    }
  }

  // Sets the special tokens around a text, and between the texts of a pair. add_sep_token affects only pairs: it adds a
  // separator after the first text's EOS, as in RoBERTa.
  void set_special_tokens(bool adds_bos, bool adds_eos) {
    if (adds_bos && !parts_.bos) metadata_.fail_missing(key_of("bos_token_id"));
    if (adds_eos && !parts_.eos) metadata_.fail_missing(key_of("eos_token_id"));
    if (adds_bos) parts_.prefix_tokens = {*parts_.bos};
    if (adds_eos) parts_.suffix_tokens = {*parts_.eos};
    parts_.pair = {.separator = parts_.suffix_tokens, .second_has_type_1 = false};
    if (!flag("add_sep_token", false)) return;
    if (const auto separator = role_token("seperator") ? role_token("seperator") : parts_.eos) {
      parts_.pair.separator.push_back(*separator);
    }
  }

  const Settings& metadata_;
  TokenizerParts& parts_;
};

}  // namespace

TokenizerParts read_gguf_tokenizer(const Settings& metadata) {
  const std::string kind = kind_of_tokenizer(metadata);
  TokenizerParts parts{read_vocabulary(metadata, kind == "gpt2")};
  GgufReader reader(metadata, parts);
  if (kind == "gpt2") reader.read_byte_level();
  if (kind == "llama") reader.read_sentence_piece();
  if (kind == "gemma4") reader.read_gemma4();
  if (kind == "t5") reader.read_unigram();
  if (kind == "bert") reader.read_word_piece();
  reader.read_added_tokens();
  reader.read_eog_tokens();
  return parts;
}

}  // namespace samovar
