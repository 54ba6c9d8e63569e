// GPT-2's way to write any bytes as printable text: each byte is one character, so that a space becomes U+0120.
// Byte-level vocabularies are spelled in it.
#pragma once

#include <string>
#include <string_view>

namespace samovar {

std::string to_byte_alphabet(std::string_view bytes);

// Appends the bytes that `spelling` stands for. A spelling with a character outside the alphabet stands for itself.
void append_from_byte_alphabet(std::string& bytes, std::string_view spelling);

}  // namespace samovar
