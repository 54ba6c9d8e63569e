// The alphabet of byte-level BPE (GPT-2's bytes_to_unicode). It maps each of the 256 bytes to one printable character,
// so that a space becomes U+0120 (Ġ). Byte-level vocabularies spell their tokens in this alphabet.
#pragma once

#include <string>
#include <string_view>

namespace samovar {

std::string to_byte_level(std::string_view bytes);

// Decodes `spelling` and appends the result to `bytes`. A spelling that has a character outside the alphabet is
// appended unchanged.
void append_from_byte_level(std::string& bytes, std::string_view spelling);

}  // namespace samovar
