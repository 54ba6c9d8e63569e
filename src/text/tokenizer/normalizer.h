// The normalizer: a sequence of steps that rewrite text before pre-tokenization, as in Hugging Face's tokenizers.
// Invalid UTF-8 passes through unchanged. Output that derives from a chat message's bytes stays marked as message text.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer/charsmap.h"
#include "text/tokenizer/pattern.h"

namespace samovar {

struct Normalizer {
  // NFD, NFC, NFKD or NFKC.
  struct UnicodeForm {
    bool compose = false;
    bool compatibility = false;
  };
  struct Replace {
    Pattern pattern;
    std::string content;
  };
  struct Prepend {
    std::string content;
  };
  struct Strip {
    bool left = false;
    bool right = false;
  };
  // Applies a SentencePiece charsmap. SentencePiece uses the longest rule at each position. Hugging Face's tokenizers
  // works on one grapheme cluster at a time (`by_grapheme`), and so differs where combining marks follow a letter.
  struct Precompiled {
    Charsmap charsmap;
    bool by_grapheme = false;
  };
  // Steps that map each character independently.
  enum class EachCharacter {
    lowercase,
    drop_combining_marks,   // Hugging Face's StripAccents: drops all combining marks
    drop_nonspacing_marks,  // BERT's strip_accents: drops only the category Mn
    clean,                  // drops control characters, and turns all white space into U+0020
    put_spaces_around_ideographs,
  };
  using Step = std::variant<UnicodeForm, Replace, Prepend, Strip, Precompiled, EachCharacter>;

  // The options of Hugging Face's BertNormalizer.
  struct BertOptions {
    bool clean = true;
    bool separate_ideographs = true;
    bool strip_accents = true;
    bool lowercase = true;
  };

  std::vector<Step> steps;

  void add_bert_steps(BertOptions options);
  MarkedText apply(MarkedText text) const;
};

}  // namespace samovar
