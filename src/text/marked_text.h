// Prompt text that records which of its bytes came from messages. The tokenizer reads those bytes as plain text, so
// only the chat template can write a control token, and a message cannot inject one.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace samovar {

struct ByteRange {
  size_t begin = 0;
  size_t end = 0;
  bool operator==(const ByteRange&) const = default;
};

struct MarkedText {
  std::string text;
  std::vector<ByteRange> from_messages;  // sorted; no range is empty, and no two are adjacent
};

}  // namespace samovar
