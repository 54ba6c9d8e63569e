// Tells whether two ways to split text are the same. One pattern has many spellings, so they are compared by what they
// do to a few hundred texts, which mix the kinds of character that published patterns tell apart.
#pragma once

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"

namespace samovar {

struct WordSplitter {
  const Normalizer& normalizer;
  const PreTokenizer& pre_tokenizer;
};

// Every text starts with a letter, and is taken as the start of the input.
bool give_same_words(WordSplitter one, WordSplitter other);

// Whether a text's words are the same as before, once both are cut at white space and at SentencePiece's mark for it.
bool changes_only_spaces(WordSplitter splitter);

std::string joined_words(WordSplitter splitter, const std::string& text);

}  // namespace samovar
