// Turns generated tokens into text that is safe to show: only whole UTF-8 characters, and no part of a stop text (a
// stop string or stop sequence, in other APIs).
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/utf8.h"

namespace samovar {

class StopFilter {
 public:
  explicit StopFilter(std::vector<std::string> stop_texts);

  // Takes a token's bytes. Returns what can be shown now; text that may begin a stop text is held back.
  std::string push(std::string_view bytes);

  // Returns what was held back.
  std::string finish();

  bool stopped() const { return !stop_text_.empty(); }
  const std::string& stop_text() const { return stop_text_; }  // the one that was found

 private:
  std::vector<std::string> stop_texts_;
  Utf8Stream characters_;
  std::string held_;
  std::string stop_text_;
};

}  // namespace samovar
