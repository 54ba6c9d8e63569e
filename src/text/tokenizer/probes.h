// Tests whether two pipelines split text alike, so that the GGUF export can match a tokenizer to a preset. Equivalent
// regexes can be written in many ways, so pipelines are compared by their output on a few hundred probe texts. The
// probes are pseudo-random mixes of the character classes that published patterns distinguish.
#pragma once

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"

namespace samovar {

struct WordSplitter {
  const Normalizer& normalizer;
  const PreTokenizer& pre_tokenizer;
};

// Whether both give the same words for every probe. A probe starts with a letter, and counts as the input's start.
bool give_same_words(WordSplitter one, WordSplitter other);

// Whether `splitter` leaves every probe unchanged, apart from white space and metaspaces, and splits only at those.
bool changes_only_spaces(WordSplitter splitter);

// The words of `text`, concatenated.
std::string joined_words(WordSplitter splitter, const std::string& text);

}  // namespace samovar
