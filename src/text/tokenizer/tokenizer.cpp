#include "text/tokenizer/tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "base/sizes.h"
#include "formats/checkpoint.h"
#include "text/tokenizer/message_marks.h"
#include "text/tokenizer/parts.h"

namespace samovar {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestText = 64 * kMiB;  // keeps offsets within 32 bits, however the pipeline lengthens the text

// Runs a text through the pipeline, and appends its tokens to `tokens`. It adds no BOS or EOS.
struct Encoder {
  const TokenizerParts& parts;
  bool allow_control;
  std::vector<TokenId>& tokens;
  bool is_start = true;  // of the whole input

  void encode(const MarkedText& text) {
    if (text.text.size() > kLongestText) {
      fail("The text has {}, and the tokenizer takes at most {}. Split it.", format_bytes(text.text.size()),
           format_bytes(kLongestText));
    }
    split_on_added_tokens(parts.added_tokens, text, [&](ByteRange fragment) {
      MarkedText part;
      append_part(part, text, fragment);
      encode_normalized(parts.normalizer.apply(std::move(part)), is_start && fragment.begin == 0);
    });
  }

  void encode_normalized(const MarkedText& text, bool at_start) {
    const auto encode_word = [&](std::string_view word) {
      std::visit([&](const auto& model) { model.encode(parts.vocabulary, word, tokens); }, parts.subword_model);
    };
    split_on_added_tokens(parts.normalized_added_tokens, text, [&](ByteRange fragment) {
      parts.pre_tokenizer.for_each_word(part_of(text.text, fragment), at_start && fragment.begin == 0, encode_word);
    });
  }

  // Emits the added tokens that occur in `text`, and calls `encode_fragment` in order for the text between them.
  template <class EncodeFragment>
  void split_on_added_tokens(const AddedTokens& added, const MarkedText& text, EncodeFragment encode_fragment) {
    size_t at = 0;
    while (const auto match = added.find(text, at, allow_control)) {
      if (match->range.begin > at) encode_fragment({at, match->range.begin});
      tokens.push_back(match->id);
      at = match->range.end;
    }
    if (at < text.text.size()) encode_fragment({at, text.text.size()});
  }
};

// Applies metadata overrides to a Hugging Face folder's tokenizer. A folder has no tokenizer.ggml.* keys, so only
// add_bos_token and add_eos_token, which have direct equivalents, are supported.
void apply_overrides(const Settings& overrides, TokenizerParts& parts) {
  for (const auto& entry : overrides.values()) {
    const std::string& key = entry.first;
    if (!key.starts_with("tokenizer.")) continue;
    const bool is_bos = key == "tokenizer.ggml.add_bos_token";
    if (!is_bos && key != "tokenizer.ggml.add_eos_token")
      fail("{} can be overridden only in a GGUF file. Edit the folder's tokenizer files.", key);
    std::vector<TokenId>& specials = is_bos ? parts.prefix_tokens : parts.suffix_tokens;
    const std::optional<TokenId> token = is_bos ? parts.bos : parts.eos;
    if (overrides.flag(key) == false) {
      specials.clear();
    } else if (specials.empty()) {
      if (!token) fail("{} asks for a token that the model lacks. Leave it out.", key);
      specials = {*token};
    }
  }
}

}  // namespace

Tokenizer::Tokenizer(TokenizerParts parts) : parts_(std::make_unique<TokenizerParts>(std::move(parts))) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Tokenizer Tokenizer::load(const Checkpoint& checkpoint) {
  if (checkpoint.format() == CheckpointFormat::gguf) return Tokenizer(read_gguf_tokenizer(checkpoint.settings()));
  if (checkpoint.path().empty()) fail("The model's tokenizer.json is not at hand. Download the model first.");
  TokenizerParts parts = read_folder_tokenizer(checkpoint.path());
  apply_overrides(checkpoint.overrides(), parts);
  return Tokenizer(std::move(parts));
}

Tokenizer Tokenizer::open(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return Tokenizer(read_folder_tokenizer(path));
  if (path.extension() == ".json") return Tokenizer(read_json_tokenizer(path));
  return load(Checkpoint::open(path));
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  std::vector<TokenId> tokens;
  if (options.add_special) tokens = parts_->prefix_tokens;
  Encoder{*parts_, options.parse_special, tokens}.encode({std::string(text)});
  if (options.add_special) tokens.insert(tokens.end(), parts_->suffix_tokens.begin(), parts_->suffix_tokens.end());
  return tokens;
}

EncodedPair Tokenizer::encode_pair(std::span<const TokenId> first, std::string_view second) const {
  return join_pair(first, encode(second, {.add_special = false}));
}

EncodedPair Tokenizer::join_pair(std::span<const TokenId> first, std::span<const TokenId> second) const {
  std::vector<TokenId> tokens = parts_->prefix_tokens;
  tokens.insert(tokens.end(), first.begin(), first.end());
  tokens.insert(tokens.end(), parts_->pair.separator.begin(), parts_->pair.separator.end());
  const size_t second_begin = tokens.size();
  tokens.insert(tokens.end(), second.begin(), second.end());
  tokens.insert(tokens.end(), parts_->suffix_tokens.begin(), parts_->suffix_tokens.end());
  const size_t second_segment = parts_->pair.second_has_type_1 ? second_begin : tokens.size();
  return {std::move(tokens), second_segment};
}

std::vector<TokenId> Tokenizer::encode_chat(const MarkedText& chat) const {
  std::vector<TokenId> tokens;
  Encoder{*parts_, true, tokens}.encode(chat);
  const std::vector<TokenId>& prefix = parts_->prefix_tokens;
  if (!prefix.empty() && (tokens.empty() || tokens.front() != prefix.front())) {
    tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
  }
  return tokens;
}

void Tokenizer::encode_more_chat(const MarkedText& more, std::vector<TokenId>& tokens) const {
  Encoder{*parts_, true, tokens, false}.encode(more);
}

std::span<const TokenId> Tokenizer::opening() const { return parts_->prefix_tokens; }
std::span<const TokenId> Tokenizer::closing() const { return parts_->suffix_tokens; }
std::string_view Tokenizer::piece(TokenId id) const { return parts_->vocabulary.piece(id); }
bool Tokenizer::is_control(TokenId id) const { return parts_->vocabulary.kind(id) == TokenKind::control; }
bool Tokenizer::ends_generation(TokenId id) const { return std::ranges::count(parts_->eog_tokens, id) > 0; }
bool Tokenizer::adds_space_prefix() const { return parts_->adds_space_prefix; }
std::optional<TokenId> Tokenizer::bos() const { return parts_->bos; }
std::optional<TokenId> Tokenizer::eos() const { return parts_->eos; }
size_t Tokenizer::size() const { return parts_->vocabulary.size(); }

}  // namespace samovar
