#include "text/tokenizer/gguf_export.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "text/tokenizer/end_of_turn.h"
#include "text/tokenizer/gguf_conventions.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/pre_tokenizer_presets.h"
#include "text/tokenizer/probes.h"

namespace samovar {
namespace {

class GgufExporter {
 public:
  GgufExporter(const std::filesystem::path& folder, const GgufExportOptions& use)
      : source_((folder / "tokenizer.json").string()), use_(use), parts_(read_folder_tokenizer(folder)) {}

  Settings run() {
    list_tokens();
    if (const auto* word_piece = std::get_if<WordPiece>(&parts_.subword_model)) {
      write_word_piece(*word_piece);
    } else if (const auto* unigram = std::get_if<Unigram>(&parts_.subword_model)) {
      write_unigram(*unigram);
    } else if (parts_.pre_tokenizer.find<PreTokenizer::ByteLevel>() != nullptr) {
      write_byte_level(std::get<Bpe>(parts_.subword_model));
    } else {
      write_sentence_piece(std::get<Bpe>(parts_.subword_model));
    }
    write_roles();
    check_added_tokens();
    check_token_types();
    set("tokens", std::move(spellings_));
    set("token_type", std::move(types_));
    return std::move(settings_);
  }

 private:
  void set(std::string_view name, Settings::Value value) { settings_.set(gguf_tokenizer_key(name), std::move(value)); }

  void set_token(std::string_view role, std::optional<TokenId> id) {
    if (id && index_of(*id) < use_.token_count) set(fmt::format("{}_token_id", role), static_cast<int64_t>(*id));
  }

  void set_type(TokenId id, GgufTokenType type) {
    if (index_of(id) < types_.size()) types_[index_of(id)] = static_cast<int64_t>(type);
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail("{} {}, which GGUF cannot express. Run the model from its folder.", source_, what);
  }

  void warn(std::string_view what) const {
    log_warning("GGUF cannot say that {}. Some texts will get other tokens than from {}.", what, source_);
  }

  std::vector<AddedToken> all_added_tokens() const {
    std::vector<AddedToken> all = parts_.added_tokens.tokens();
    all.insert(all.end(), parts_.normalized_added_tokens.tokens().begin(),
               parts_.normalized_added_tokens.tokens().end());
    return all;
  }

  void list_tokens() {
    const Vocabulary& vocabulary = parts_.vocabulary;
    for (size_t index = 0; index < use_.token_count; ++index) {
      const TokenKind kind = vocabulary.kind(id_at<TokenId>(index));
      spellings_.push_back(kind == TokenKind::unused ? fmt::format("[PAD{}]", index)
                                                     : std::string(vocabulary.spelling(id_at<TokenId>(index))));
      types_.push_back(static_cast<int64_t>(gguf_type_of(kind)));
    }
    // An added token that the subword model also has is written as user-defined, unless it contains a metaspace: GGUF
    // readers would print that as it is, and not as a space. Merges still produce such a token.
    for (const AddedToken& token : all_added_tokens()) {
      const bool in_model = vocabulary.kind(token.id) == TokenKind::normal;
      if (in_model && !contains(token.name, kMetaspace)) set_type(token.id, GgufTokenType::user_defined);
    }
    if (vocabulary.size() <= use_.token_count) return;
    for (size_t index = use_.token_count; index < vocabulary.size(); ++index) {
      if (vocabulary.kind(id_at<TokenId>(index)) != TokenKind::normal) continue;
      fail("{} has {} tokens, but the model has {}. They do not belong together; download the model again.", source_,
           vocabulary.size(), use_.token_count);
    }
    log_info("The added tokens from id {} on are left out, since the model has no embeddings for them.",
             use_.token_count);
  }

  // GGUF stores a merge as "left right", so a merge whose tokens contain a space is left out. It could never apply,
  // because spaces are replaced before BPE runs.
  void write_merges(const Bpe& bpe) {
    Settings::Texts lines;
    for (const auto& [left, right] : bpe.merges()) {
      std::string line = fmt::format("{} {}", parts_.vocabulary.spelling(left), parts_.vocabulary.spelling(right));
      if (std::ranges::count(line, ' ') == 1) lines.push_back(std::move(line));
    }
    set("merges", std::move(lines));
  }

  bool normalizes_to_nfc() const {
    const auto& steps = parts_.normalizer.steps;
    const auto is_nfc = [](const Normalizer::Step& step) {
      const auto* form = std::get_if<Normalizer::UnicodeForm>(&step);
      return form != nullptr && form->compose && !form->compatibility;
    };
    if (!std::ranges::all_of(steps, is_nfc)) refuse("has a normalizer other than NFC before byte-level BPE");
    return !steps.empty();
  }

  // GGUF stores only the name of a pre-tokenizer. Of the presets that split text as this tokenizer does, picks the one
  // with the fewest other differences; a difference in ignore_merges weighs more than one in NFC.
  void write_byte_level(const Bpe& bpe) {
    const bool nfc = normalizes_to_nfc();
    const bool ignores_merges = bpe.options().ignore_merges;
    const auto mismatch = [&](const PreTokenizerPreset& preset) {
      return 2 * int{preset.ignore_merges != ignores_merges} + int{preset.nfc != nfc};
    };
    const Normalizer none;
    const PreTokenizerPreset* best = nullptr;
    for (const PreTokenizerPreset& preset : pre_tokenizer_presets()) {
      if (best != nullptr && mismatch(preset) >= mismatch(*best)) continue;
      if (give_same_words({none, parts_.pre_tokenizer}, {none, preset.pre_tokenizer()})) best = &preset;
    }
    if (best == nullptr) refuse("has a pre_tokenizer that splits text unlike any with a name");
    if (best->nfc != nfc) warn(nfc ? "this pre-tokenizer comes after NFC" : "this pre-tokenizer comes without NFC");
    if (best->ignore_merges != ignores_merges) {
      warn(fmt::format("ignore_merges is {} with this pre-tokenizer", ignores_merges));
    }
    set("model", "gpt2");
    set("pre", std::string(best->names.substr(0, best->names.find(' '))));
    write_merges(bpe);
    write_special_tokens();
  }

  void check_sentence_piece_steps() const {
    Normalizer normalizer;
    if (parts_.adds_space_prefix) normalizer.steps.emplace_back(Normalizer::Prepend{std::string(kMetaspace)});
    const PreTokenizer pre_tokenizer{{PreTokenizer::Metaspace{std::string(kMetaspace)}}};
    // Allow only the one step that replaces spaces. Another might affect a character that no probe text contains.
    const auto replacements = std::ranges::count_if(
        parts_.normalizer.steps, [](const auto& step) { return !std::holds_alternative<Normalizer::Prepend>(step); });
    const bool has_metaspace_step = parts_.pre_tokenizer.find<PreTokenizer::Metaspace>() != nullptr;
    if (replacements > (has_metaspace_step ? 0 : 1) ||
        !give_same_words({parts_.normalizer, parts_.pre_tokenizer}, {normalizer, pre_tokenizer})) {
      refuse("has a normalizer or a pre_tokenizer that does more than mark spaces before BPE with byte fallback");
    }
    if (parts_.pre_tokenizer.find<PreTokenizer::AddPrefix>() != nullptr) {
      warn("Metaspace sometimes puts no space before a text that starts with one or follows a special token");
    }
  }

  // Converts ranked merges to SentencePiece's scores: a token scores minus the rank of its first merge. SentencePiece
  // merges any two tokens whose concatenation is a token, so this warns if the list omits such a pair.
  void write_scores(const Bpe& bpe) {
    const Vocabulary& vocabulary = parts_.vocabulary;
    const auto merges = bpe.merges();
    Settings::Reals scores(use_.token_count, -static_cast<double>(merges.size()));
    size_t listed = 0;
    for (size_t rank = merges.size(); rank-- > 0;) {
      const auto [left, right] = merges[rank];
      const auto id = vocabulary.find(std::string(vocabulary.spelling(left)).append(vocabulary.spelling(right)));
      if (index_of(id.value()) >= scores.size()) continue;
      scores[index_of(*id)] = -static_cast<double>(rank);
      listed += is_normal(index_of(*id)) && vocabulary.is_text(left) && vocabulary.is_text(right) ? 1 : 0;
    }
    if (listed < possible_merge_count()) warn("only some of the pairs that spell a token may merge");
    set("scores", std::move(scores));
  }

  bool is_normal(size_t index) const { return types_[index] == static_cast<int64_t>(GgufTokenType::normal); }

  size_t possible_merge_count() const {
    size_t count = 0;
    for (size_t index = 0; index < spellings_.size(); ++index) {
      const std::string_view spelling = spellings_[index];
      for (size_t split = 1; is_normal(index) && split < spelling.size(); ++split) {
        const Vocabulary& vocabulary = parts_.vocabulary;
        count +=
            vocabulary.find_text(spelling.substr(0, split)) && vocabulary.find_text(spelling.substr(split)) ? 1 : 0;
      }
    }
    return count;
  }

  void write_sentence_piece(const Bpe& bpe) {
    if (!bpe.options().byte_fallback) refuse("has BPE with neither a ByteLevel step nor byte_fallback");
    check_sentence_piece_steps();
    if (bpe.options().ignore_merges) warn("ignore_merges is true with byte fallback");
    const bool lists_merges = use_.architecture == "gemma4" && !parts_.adds_space_prefix;
    set("model", lists_merges ? "gemma4" : "llama");
    if (lists_merges) {
      if (parts_.prefix_tokens.empty() && parts_.bos) warn("Gemma 4 puts no BOS before a text");
      write_merges(bpe);
    } else {
      write_scores(bpe);
    }
    set("add_space_prefix", parts_.adds_space_prefix);
    if (const auto unknown = bpe.options().unknown) write_unknown(*unknown);
    uses_phi3_rstrip_ = use_.architecture == "phi3";
    write_special_tokens();
  }

  // Writes the normalizer's first step if it is Precompiled, and returns the remaining steps.
  Normalizer write_charsmap() {
    Normalizer rest = parts_.normalizer;
    const auto* first = rest.steps.empty() ? nullptr : std::get_if<Normalizer::Precompiled>(&rest.steps.front());
    if (first == nullptr) return rest;
    const std::string& bytes = first->charsmap.bytes();
    set("precompiled_charsmap", Settings::Integers(bytes.begin(), bytes.end()));
    rest.steps.erase(rest.steps.begin());
    return rest;
  }

  // tokenizer.json has several ways to imitate SentencePiece's handling of spaces, while GGUF has SentencePiece's own
  // two flags. Their values are found by running sample texts through the pipeline.
  void write_space_flags(WordSplitter splitter) {
    const std::string prefix(parts_.adds_space_prefix ? kMetaspace : "");
    const std::string spaced_once = fmt::format("{}a{}b", prefix, kMetaspace);
    if (!changes_only_spaces(splitter) || joined_words(splitter, "a b") != spaced_once) {
      refuse("has a normalizer or a pre_tokenizer that does more than Precompiled and Metaspace before Unigram");
    }
    set("add_space_prefix", parts_.adds_space_prefix);
    set("remove_extra_whitespaces", joined_words(splitter, "a  b") == spaced_once);
  }

  void write_unigram(const Unigram& unigram) {
    const Normalizer after_charsmap = write_charsmap();
    write_space_flags({after_charsmap, parts_.pre_tokenizer});
    warn("combining marks and white space at a text's ends are treated unlike in SentencePiece");
    Settings::Reals scores(unigram.scores().begin(), unigram.scores().end());
    scores.resize(use_.token_count);
    set("model", "t5");
    set("scores", std::move(scores));
    write_unknown(unigram.options().unknown);
    write_special_tokens();
  }

  void write_unknown(TokenId id) {
    set_token("unknown", id);
    if (parts_.vocabulary.kind(id) == TokenKind::control) set_type(id, GgufTokenType::unknown);
  }

  void write_special_tokens() {
    if (parts_.prefix_tokens.size() > 1 || parts_.suffix_tokens.size() > 1)
      refuse("puts several tokens before or after a text");
    set("add_bos_token", !parts_.prefix_tokens.empty());
    set("add_eos_token", !parts_.suffix_tokens.empty());
    if (!parts_.suffix_tokens.empty()) set("add_sep_token", parts_.pair.separator.size() > 1);
    set_token("bos", parts_.prefix_tokens.empty() ? parts_.bos : parts_.prefix_tokens.front());
    write_eog_tokens(parts_.suffix_tokens.empty() ? parts_.eos : parts_.suffix_tokens.front());
  }

  // GGUF readers recognize the usual end-of-turn tokens by name. Up to two others go into eot_token_id and
  // eom_token_id.
  void write_eog_tokens(std::optional<TokenId> eos) {
    set_token("eos", eos);
    std::set<TokenId> others(parts_.eog_tokens.begin(), parts_.eog_tokens.end());
    for (const TokenId known : well_known_eot_tokens(parts_.vocabulary)) others.erase(known);
    if (eos) others.erase(*eos);
    for (const char* role : {"eot", "eom"}) {
      if (!others.empty()) set_token(role, others.extract(others.begin()).value());
    }
    for (const TokenId id : others) {
      log_warning("GGUF has no room for one more token that ends a reply, so token {} will not.", index_of(id));
    }
  }

  bool has_step(Normalizer::EachCharacter wanted) const {
    return std::ranges::any_of(parts_.normalizer.steps, [&](const Normalizer::Step& step) {
      const auto* kind = std::get_if<Normalizer::EachCharacter>(&step);
      return kind != nullptr && *kind == wanted;
    });
  }

  // BERT prefixes the tokens that continue a word ("##pot"). GGUF instead prefixes those that start one ("▁tea").
  void write_word_piece(const WordPiece& word_piece) {
    const Normalizer::BertOptions options{.strip_accents = has_step(Normalizer::EachCharacter::drop_nonspacing_marks),
                                          .lowercase = has_step(Normalizer::EachCharacter::lowercase)};
    Normalizer normalizer;
    normalizer.add_bert_steps(options);
    PreTokenizer pre_tokenizer;
    pre_tokenizer.add_bert_steps();
    if (normalizer.steps.size() != parts_.normalizer.steps.size() ||
        !give_same_words({parts_.normalizer, parts_.pre_tokenizer}, {normalizer, pre_tokenizer})) {
      refuse("has another normalizer or pre_tokenizer than BERT's before WordPiece");
    }
    if (parts_.prefix_tokens.size() != 1 || parts_.suffix_tokens.size() != 1) {
      refuse("does not put one token before a text and one after it, as BERT does");
    }
    if (word_piece.max_chars_per_word != WordPiece().max_chars_per_word) {
      warn(fmt::format("max_input_chars_per_word is {}", word_piece.max_chars_per_word));
    }
    const std::string& prefix = word_piece.continuing_subword_prefix;
    for (size_t index = 0; index < spellings_.size(); ++index) {
      if (!is_normal(index)) continue;
      std::string& spelling = spellings_[index];
      const bool continues = spelling.size() > prefix.size() && spelling.starts_with(prefix);
      spelling.replace(0, continues ? prefix.size() : 0, continues ? "" : kMetaspace);
    }
    set("model", "bert");
    set("normalizer.lowercase", options.lowercase);
    set("normalizer.strip_accents", options.strip_accents);
    write_unknown(word_piece.unknown);
    set("add_bos_token", true);
    set("add_eos_token", true);
    set("add_sep_token", false);  // true would put a second [SEP] between the texts of a pair
    for (const char* role : {"bos", "cls"}) set_token(role, parts_.prefix_tokens.front());
    for (const char* role : {"eos", "seperator"}) set_token(role, parts_.suffix_tokens.front());  // GGUF's spelling
  }

  void write_roles() {
    constexpr std::pair<const char*, const char*> kRoles[]{
        {"unk_token", "unknown"}, {"pad_token", "padding"}, {"sep_token", "seperator"}, {"mask_token", "mask"}};
    for (const auto& [variable, role] : kRoles) {
      const auto named = use_.special_tokens.find(variable);
      if (named == use_.special_tokens.end() || settings_.has(gguf_tokenizer_key(role) + "_token_id")) continue;
      set_token(role, parts_.vocabulary.find(named->second));
    }
  }

  // GGUF readers give the second text of a pair token type 1 with WordPiece, and type 0 with any other tokenizer.
  void check_token_types() const {
    const bool has_type_1 = parts_.pair.second_has_type_1;
    if (use_.architecture == "bert" && has_type_1 != std::holds_alternative<WordPiece>(parts_.subword_model)) {
      warn(fmt::format("the second text of a pair has token type {}", int{has_type_1}));
    }
  }

  void check_added_tokens() const {
    for (const AddedToken& token : all_added_tokens()) {
      const std::string_view name = parts_.vocabulary.spelling(token.id);
      const bool rstrip = uses_phi3_rstrip_ && phi3_has_rstrip(name);
      if (token.lstrip || token.single_word || token.rstrip != rstrip || token.name != name) {
        return warn(fmt::format("lstrip, rstrip, single_word or normalized change where '{:.80}' is found", name));
      }
    }
  }

  std::string source_;
  const GgufExportOptions& use_;
  TokenizerParts parts_;
  Settings::Texts spellings_;
  Settings::Integers types_;
  bool uses_phi3_rstrip_ = false;
  Settings settings_;
};

}  // namespace

Settings export_gguf_tokenizer(const std::filesystem::path& folder, const GgufExportOptions& use) {
  return GgufExporter(folder, use).run();
}

}  // namespace samovar
