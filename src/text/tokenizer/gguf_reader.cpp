// Reads a tokenizer from the tokenizer.ggml.* keys of a GGUF file.
#include "base/error.h"
#include "base/log.h"
#include "text/tokenizer/gguf_conventions.h"
#include "text/tokenizer/named_pipelines.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/turn_ends.h"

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
    // Older converters left these two sorts unmarked.
    if (is_turn_end_name(spelling)) kind = TokenKind::control;
    if (!byte_level && spelled_byte(spelling)) kind = TokenKind::byte;
    entries.push_back({spelling, kind});
  }
  return {metadata.source(), entries, {byte_level, std::string(byte_level ? "" : kSpaceMark)}};
}

class GgufReader {
 public:
  GgufReader(const Settings& metadata, TokenizerParts& parts) : metadata_(metadata), parts_(parts) {}

  void read_byte_level() {
    const NamedPipeline& pipeline = named_pipeline();
    if (pipeline.nfc) parts_.normalizer.steps.emplace_back(Normalizer::UnicodeForm{.compose = true});
    parts_.pre_tokenizer = pipeline.pre_tokenizer();
    parts_.word_model = Bpe::from_merges(parts_.vocabulary, merges(), {.ignore_merges = pipeline.ignore_merges});

    parts_.bos = token("bos");
    parts_.eos = token("eos");
    open_and_close(pipeline.adds_bos && parts_.bos);
  }

  // Gemma 4's kind is the same, except that it lists its merges.
  void read_sentence_piece(bool has_merges) {
    parts_.adds_space_prefix = flag("add_space_prefix", !has_merges);
    if (parts_.adds_space_prefix) parts_.normalizer.steps.emplace_back(Normalizer::Prepend{std::string(kSpaceMark)});
    parts_.pre_tokenizer.steps.emplace_back(PreTokenizer::MarkSpaces{std::string(kSpaceMark)});

    const Settings::Reals* scores = metadata_.reals(key_of("scores"));
    if (scores == nullptr && !has_merges) metadata_.fail_missing(key_of("scores"));
    const TokenId unknown = token("unknown", "<unk>").value_or(TokenId{0});
    const BpeOptions options{.byte_fallback = true, .unknown = unknown, .fuse_unknown = true};
    parts_.word_model = has_merges ? Bpe::from_merges(parts_.vocabulary, merges(), options)
                                   : Bpe::from_scores(parts_.vocabulary, *scores, options);

    parts_.bos = token("bos", "<s>");
    parts_.eos = token("eos", "</s>");
    open_and_close(parts_.bos.has_value());
  }

  void read_word_piece() {
    const bool lowercase = flag("normalizer.lowercase", true);
    parts_.normalizer.add_bert_steps(
        {.strip_accents = flag("normalizer.strip_accents", lowercase), .lowercase = lowercase});
    parts_.pre_tokenizer.add_bert_steps();
    parts_.adds_space_prefix = true;

    const auto unknown = token("unknown", "[UNK]");
    if (!unknown) metadata_.fail_missing(key_of("unknown_token_id"));
    parts_.word_model = WordPiece{.start_mark = std::string(kSpaceMark), .unknown = *unknown};

    parts_.bos = token("cls") ? token("cls") : token("bos", "[CLS]");
    parts_.eos = token("seperator") ? token("seperator") : token("eos", "[SEP]");  // GGUF's spelling
    if (parts_.bos && flag("add_bos_token", true)) parts_.opening = {*parts_.bos};
    if (parts_.eos && flag("add_sep_token", true)) parts_.closing = {*parts_.eos};
  }

  void read_added_tokens() {
    const bool phi3 = metadata_.text("general.architecture") == "phi3" && metadata_.text(key_of("model")) == "llama";
    std::vector<AddedToken> tokens;
    for (size_t index = 0; index < parts_.vocabulary.size(); ++index) {
      const auto id = id_at<TokenId>(index);
      const TokenKind kind = parts_.vocabulary.kind(id);
      if (kind != TokenKind::control && kind != TokenKind::added) continue;
      const std::string_view name = parts_.vocabulary.spelling(id);
      const bool strip_right = phi3 && phi3_strips_after(name);
      tokens.push_back(
          {.name = std::string(name), .id = id, .control = kind == TokenKind::control, .strip_right = strip_right});
    }
    parts_.raw_tokens = AddedTokens(parts_.vocabulary, std::move(tokens));
  }

  void read_generation_ends() {
    parts_.generation_ends = well_known_turn_ends(parts_.vocabulary);
    for (const auto id : {parts_.eos, token("eot"), token("eom")}) {
      if (id) parts_.generation_ends.push_back(*id);
    }
  }

 private:
  bool flag(std::string_view name, bool otherwise) const { return metadata_.flag(key_of(name)).value_or(otherwise); }

  std::optional<TokenId> token(std::string_view role, std::string_view usual_name = {}) const {
    const std::string key = key_of(fmt::format("{}_token_id", role));
    const auto number = metadata_.integer(key);
    if (!number) return parts_.vocabulary.find(usual_name);
    if (*number == -1 || *number == UINT32_MAX) return std::nullopt;  // how converters have written "none"
    return parts_.vocabulary.checked_id(*number, key);
  }

  const NamedPipeline& named_pipeline() const {
    std::string name = metadata_.text(key_of("pre")).value_or("");
    if (name.empty()) {
      log_warning(
          "{} does not name its pre-tokenizer, so text may be split unlike in training. Get a newer conversion.",
          metadata_.source());
      name = "default";
    }
    const NamedPipeline* pipeline = find_named_pipeline(name);
    if (pipeline == nullptr) {
      fail("{} uses the pre-tokenizer '{:.80}', which samovar does not know. Use the model's Hugging Face folder.",
           metadata_.source(), escape_controls(name));
    }
    return *pipeline;
  }

  std::vector<MergeRule> merges() const {
    const Settings::Texts* lines = metadata_.texts(key_of("merges"));
    if (lines == nullptr) metadata_.fail_missing(key_of("merges"));
    std::vector<MergeRule> rules;
    rules.reserve(lines->size());
    for (const std::string& line : *lines) rules.push_back(MergeRule::parse(line));
    return rules;
  }

  void open_and_close(bool usually_adds_bos) {
    if (flag("add_bos_token", usually_adds_bos)) {
      if (!parts_.bos) metadata_.fail_missing(key_of("bos_token_id"));
      parts_.opening = {*parts_.bos};
    }
    if (flag("add_eos_token", false)) {
      if (!parts_.eos) metadata_.fail_missing(key_of("eos_token_id"));
      parts_.closing = {*parts_.eos};
    }
  }

  const Settings& metadata_;
  TokenizerParts& parts_;
};

}  // namespace

TokenizerParts read_gguf_tokenizer(const Settings& metadata) {
  const auto model = metadata.text(key_of("model"));
  if (!model) metadata.fail_missing(key_of("model"));
  if (model != "gpt2" && model != "llama" && model != "gemma4" && model != "bert") {
    fail(
        "{} has a tokenizer of the kind '{:.80}', and samovar reads 'gpt2', 'llama', 'gemma4' and 'bert'. Use another "
        "model.",
        metadata.source(), escape_controls(*model));
  }
  TokenizerParts parts{read_vocabulary(metadata, model == "gpt2")};
  GgufReader reader(metadata, parts);
  if (model == "gpt2") reader.read_byte_level();
  if (model == "llama" || model == "gemma4") reader.read_sentence_piece(model == "gemma4");
  if (model == "bert") reader.read_word_piece();
  reader.read_added_tokens();
  reader.read_generation_ends();
  return parts;
}

}  // namespace samovar
