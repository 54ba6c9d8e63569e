// Rewrites text before it is split into words. Bytes that are not UTF-8 pass through, and whatever is made from a
// message's bytes stays marked as the message's.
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
  // SentencePiece applies the longest rule at each place. Hugging Face's tokenizers looks at one grapheme cluster at a
  // time, and so differs where marks follow a letter.
  struct Precompiled {
    Charsmap charsmap;
    bool by_grapheme = false;
  };
  enum class EachCharacter {
    lowercase,
    drop_marks,
    drop_nonspacing_marks,
    clean,  // drops control characters, and turns all white space into U+0020
    put_spaces_around_ideographs,
  };
  using Step = std::variant<UnicodeForm, Replace, Prepend, Strip, Precompiled, EachCharacter>;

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
