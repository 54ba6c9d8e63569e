// What a tokenizer is made of, in the order that text passes through. Both file formats are read into this one form.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/settings.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/unigram.h"
#include "text/tokenizer/vocabulary.h"
#include "text/tokenizer/word_piece.h"

namespace samovar {

// How a cross-encoder's two texts are joined, between the opening and the closing of a single text.
struct PairTemplate {
  std::vector<TokenId> separator;
  bool second_has_type_1 = true;  // as in BERT; RoBERTa gives all tokens type 0
};

struct TokenizerParts {
  Vocabulary vocabulary;

  AddedTokens raw_tokens;
  Normalizer normalizer;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  std::variant<WordPiece, Bpe, Unigram> word_model;
  std::vector<TokenId> opening;  // goes before the text, like BOS
  std::vector<TokenId> closing;
  PairTemplate pair;

  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  std::vector<TokenId> generation_ends;
  bool adds_space_prefix = false;
};

TokenizerParts read_gguf_tokenizer(const Settings& metadata);

// Also reads tokenizer_config.json, generation_config.json and config.json, where they lie beside `file`.
TokenizerParts read_json_tokenizer(const std::filesystem::path& file);
TokenizerParts read_folder_tokenizer(const std::filesystem::path& folder);

}  // namespace samovar
