// A stub of RowPairs, for instruction sets that cannot multiply two rows of activations at once. i8mm/instructions.h
// has the real class.
#pragma once

namespace samovar::SAMOVAR_ISA {

struct RowPairs {
  static constexpr bool kExist = false;

  template <class Vector>
  static void shuffle_quads(Vector& /*first*/, Vector& /*second*/) {}
};

}  // namespace samovar::SAMOVAR_ISA
