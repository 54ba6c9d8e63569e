// Turns text into a model's tokens, and tokens into bytes. Encoding takes about linear time on any input, valid UTF-8
// or not. All const methods may be called from several threads at once.
//
// Encoding follows the pipeline of Hugging Face's tokenizers, whichever format the tokenizer was read from:
//   1. match added and control tokens (added_tokens.h)
//   2. normalize the text between them (normalizer.h)
//   3. split it into words (pre_tokenizer.h)
//   4. split each word into tokens (bpe.h, unigram.h or word_piece.h)
//   5. add special tokens, such as BOS, around the result
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "text/marked_text.h"

namespace samovar {

class Checkpoint;
struct TokenizerParts;

struct EncodeOptions {
  bool add_special = true;    // add the BOS, EOS, CLS or SEP that the model expects
  bool parse_special = true;  // encode a control token's name, such as <|im_end|>, as that token
};

struct EncodedPair {
  std::vector<TokenId> tokens;
  size_t second_segment = 0;  // tokens from this index on have token type 1; tokens.size() if none has
};

class Tokenizer {
 public:
  // Reads the checkpoint's GGUF metadata, or its tokenizer.json and the config files next to that.
  static Tokenizer load(const Checkpoint& checkpoint);

  // `path` is a GGUF file, a tokenizer.json, or a folder that holds one. No weights are needed.
  static Tokenizer open(const std::filesystem::path& path);

  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  std::vector<TokenId> encode(std::string_view text, EncodeOptions options = {}) const;

  // Builds one input of a cross-encoder from two texts, such as [CLS] first [SEP] second [SEP]. `first` is already
  // encoded, without special tokens, because one query is paired with many documents.
  EncodedPair encode_pair(std::span<const TokenId> first, std::string_view second) const;
  EncodedPair join_pair(std::span<const TokenId> first, std::span<const TokenId> second) const;  // both already encoded

  // The special tokens that `add_special` puts before a text, and after it.
  std::span<const TokenId> opening() const;
  std::span<const TokenId> closing() const;

  // Encodes a rendered chat template. A control token is matched only where it overlaps no byte from a message, so a
  // message cannot inject one; the marks have no other effect. If the model expects a BOS, it is added unless the
  // template wrote it. No EOS is added.
  std::vector<TokenId> encode_chat(const MarkedText& chat) const;

  // Goes on with a chat whose `tokens` end in a control token, or in the rows of a picture.
  void encode_more_chat(const MarkedText& more, std::vector<TokenId>& tokens) const;

  // Detokenizes one token (llama.cpp's token_to_piece). The bytes may be only part of a UTF-8 character. A control
  // token gives its name. An id beyond the vocabulary gives nothing, since embedding matrices are often padded.
  std::string_view piece(TokenId id) const;

  bool is_control(TokenId id) const;
  bool ends_generation(TokenId id) const;  // EOS or end of turn; llama.cpp's is_eog

  // Whether encoding puts a space before the text, as SentencePiece does. A reply then starts with one too.
  bool adds_space_prefix() const;

  std::optional<TokenId> bos() const;
  std::optional<TokenId> eos() const;
  size_t size() const;

 private:
  explicit Tokenizer(TokenizerParts parts);

  std::unique_ptr<const TokenizerParts> parts_;
};

}  // namespace samovar
