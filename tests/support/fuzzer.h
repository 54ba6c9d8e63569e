// What each tests/FOLDER/NAME_fuzzer.cpp defines. Given --start=FOLDER, the program first writes its seeds to
// FOLDER/seeds and its words to FOLDER/dictionary, where libFuzzer then reads them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace samovar::test {

// A few small, valid inputs. The program stops at once if fuzz() rejects one.
std::vector<std::string> fuzz_seeds();

// Keywords and magic numbers. Those that are empty or longer than 64 bytes are left out.
std::vector<std::string> fuzz_words();

// May throw an Error. Any other exception is a finding, and so is a broken ensure().
void fuzz(std::string_view input);

// A helper for fuzz_words(): splits `text` at spaces.
std::vector<std::string> words_in(std::string_view text);

// For inputs of several fields: removes the text up to the first `separator` from `input`, and returns it.
std::string_view take_field(std::string_view& input, char separator = '\0');

}  // namespace samovar::test
