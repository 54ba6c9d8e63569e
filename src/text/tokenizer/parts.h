// The stages of a tokenizer, modelled on Hugging Face's pipeline. GGUF metadata and tokenizer.json are both read into
// this one form, which tokenizer.cpp runs.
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

// How the two texts of a cross-encoder's input are joined: prefix_tokens, first, separator, second, suffix_tokens.
struct PairTemplate {
  std::vector<TokenId> separator;
  bool second_has_type_1 = true;  // the token type id, as in BERT; RoBERTa gives all tokens type 0
};

struct TokenizerParts {
  Vocabulary vocabulary;

  // The stages, in the order in which text passes through them.
  AddedTokens added_tokens;  // matched before normalization
  Normalizer normalizer;
  AddedTokens normalized_added_tokens;  // matched after normalization
  PreTokenizer pre_tokenizer;
  std::variant<WordPiece, Bpe, Unigram> subword_model;  // Hugging Face's "model": splits a word into tokens
  std::vector<TokenId> prefix_tokens;  // the post-processor's special tokens before a text, such as BOS or [CLS]
  std::vector<TokenId> suffix_tokens;  // those after it, such as EOS or [SEP]
  PairTemplate pair;

  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  std::vector<TokenId> eog_tokens;  // end of generation: EOS, end of turn and the like; may have duplicates
  bool adds_space_prefix = false;
};

TokenizerParts read_gguf_tokenizer(const Settings& metadata);

// Both also read tokenizer_config.json, generation_config.json and config.json, if those are next to tokenizer.json.
TokenizerParts read_json_tokenizer(const std::filesystem::path& file);
TokenizerParts read_folder_tokenizer(const std::filesystem::path& folder);

}  // namespace samovar
