// The tables of the block types whose codes are no plain integers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace samovar {

// What each of the 16 nibbles stands for.
struct Levels {
  int8_t of[16];
};

constexpr Levels kIq4Levels{{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};

// IQ1's weights are -1, 0 or 1, and an eighth more, or with the top bit an eighth less. These are eight times that.
constexpr Levels kIq1Levels{{-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7}};

// In these, a nibble's top bit is a sign.
constexpr Levels kTwiceFp4Levels{{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}};
constexpr Levels kIq2Levels{{8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43}};
constexpr Levels kIq3XxsLevels{{4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62}};
constexpr Levels kIq3SLevels{{1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15}};

// An entry has a nibble, without its top bit, for each of 8 weights (IQ1 and IQ2) or 4 (IQ3).
template <size_t kSize>
struct CodebookOf {
  uint32_t entries[kSize];
};

using Codebook = CodebookOf<1024>;

// The first four weights have the low nibbles of an entry's bytes, and the others the high ones.
constexpr size_t nibble_place(size_t weight) { return weight % 4 * 8 + weight / 4 * 4; }

extern const CodebookOf<2048> kIq1Book;
extern const Codebook kIq2XxsBook;
extern const Codebook kIq2XsBook;
extern const Codebook kIq2SBook;
extern const Codebook kIq3XxsBook;
extern const Codebook kIq3SBook;

}  // namespace samovar
