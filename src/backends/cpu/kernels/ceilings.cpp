// Loops that do nothing but read, or nothing but multiply: no kernel can be faster.
#include "backends/cpu/kernels/parts.h"
#include "backends/cpu/kernels/strips.h"

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kStreams = 4;
constexpr size_t kChains = 10;  // of sums that do not wait for each other

// Makes the compiler take the value for needed, and for unknown afterwards.
template <class Vector>
void keep(Vector& x) {
  asm volatile("" : "+m"(x));
}

// Each sum is a factor of its own next product, so that no product can be taken out of the loop.
template <class Sum, class Step>
[[gnu::flatten]] void repeat(size_t step_count, Step step) {
  Sum start[kChains]{};
  keep(start);
  Sum sums[kChains];
  UNROLLED for (size_t i = 0; i < kChains; ++i) sums[i] = start[i];
  const Sum other = start[0];
  for (size_t done = 0; done < step_count; done += kChains) {
    UNROLLED for (Sum& sum : sums) sum = step(sum, other), hold(sum);
  }
  UNROLLED for (size_t i = 0; i < kChains; ++i) start[i] = sums[i];
  keep(start);
}

}  // namespace

void read_memory(const std::byte* bytes, size_t size) {
  const Strips streams{bytes, size / kStreams / kLine * kLine};
  Words sum{};
  for (size_t at = 0; at < streams.stride; at += kLine) {
    UNROLLED for (size_t v = 0; v < kStreams; ++v) prefetch(streams[v], at + kPrefetchDistance),
        sum += load<Words>(streams[v] + at);
  }
  keep(sum);
}

void multiply_in_vain(Operands operands, size_t count) {
  const auto codes = [](auto sum, auto other) { return add_products(sum, Words(other), Words(sum)); };
  switch (operands) {
    case Operands::floats:
      return repeat<Floats>(count / kLanes, [](Floats sum, Floats other) { return multiply_add(sum, other, sum); });
    case Operands::shorts:
      return repeat<Ints>(count / (2 * kLanes),
                          [](Ints sum, Ints other) { return add_pair_products(sum, Shorts(other), Shorts(sum)); });
    case Operands::whole_bytes:
      return repeat<Ints>(count / (4 * kLanes), codes);
    case Operands::small_codes:
      return repeat<NarrowSums>(count / (4 * kLanes), codes);
  }
}

}  // namespace samovar::SAMOVAR_ISA
