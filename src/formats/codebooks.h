// The lookup tables of the i-quants (IQ1_S to IQ4_XS), MXFP4 and NVFP4. llama.cpp calls the codebooks "grids".
#pragma once

#include <cstddef>
#include <cstdint>

namespace samovar {

// The value, before scaling, that each of the 16 possible 4-bit codes stands for.
struct Levels {
  int8_t of[16];
};

constexpr Levels kIq4Levels{{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};

// An IQ1 weight is -1, 0 or 1, plus 1/8, or minus 1/8 if the code's top bit is set. The table holds 8 times that.
constexpr Levels kIq1Levels{{-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7}};

// In these tables, the code's top bit is the sign.
constexpr Levels kTwiceFp4Levels{{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}};
constexpr Levels kIq2Levels{{8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43}};
constexpr Levels kIq3XxsLevels{{4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62}};
constexpr Levels kIq3SLevels{{1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15}};

// A codebook entry has one nibble for each of 8 weights (IQ1 and IQ2) or 4 weights (IQ3). The nibble is an index into
// Levels without its top bit, which the block stores separately.
template <size_t kSize>
struct CodebookOf {
  uint32_t entries[kSize];
};

using Codebook = CodebookOf<1024>;

// The bit offset of a weight's nibble in an entry. Weights 0 to 3 have the low nibbles of the four bytes, and weights 4
// to 7 the high nibbles.
constexpr size_t nibble_place(size_t weight) { return weight % 4 * 8 + weight / 4 * 4; }

extern const CodebookOf<2048> kIq1Book;
extern const Codebook kIq2XxsBook;
extern const Codebook kIq2XsBook;
extern const Codebook kIq2SBook;
extern const Codebook kIq3XxsBook;
extern const Codebook kIq3SBook;

}  // namespace samovar
