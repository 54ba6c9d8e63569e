// For the instruction sets that cannot multiply two rows of inputs at once. i8mm/instructions.h has the one that can.
#pragma once

namespace samovar::SAMOVAR_ISA {

struct RowPairs {
  static constexpr bool kExist = false;

  template <class Vector>
  static void shuffle_quads(Vector& /*first*/, Vector& /*second*/) {}
};

}  // namespace samovar::SAMOVAR_ISA
