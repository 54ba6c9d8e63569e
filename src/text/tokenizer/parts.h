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
#include "text/tokenizer/vocabulary.h"
#include "text/tokenizer/word_piece.h"

namespace samovar {

struct TokenizerParts {
  Vocabulary vocabulary;

  AddedTokens raw_tokens;
  Normalizer normalizer;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  std::variant<WordPiece, Bpe> word_model;
  std::vector<TokenId> opening;  // goes before the text, like BOS
  std::vector<TokenId> closing;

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
