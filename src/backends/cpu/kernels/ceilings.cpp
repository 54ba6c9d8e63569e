// Loops that only read memory, or only multiply. The profiler times them to find the roofline, which no kernel can
// beat.
#include "backends/cpu/kernels/declarations.h"
#include "backends/cpu/kernels/strips.h"

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kStreams = 4;
constexpr size_t kChains = 10;  // independent accumulators, to hide the instructions' latency

// An optimization barrier: the compiler must compute x, and knows nothing about it afterwards.
template <class Vector>
void make_opaque(Vector& x) {
  asm volatile("" : "+m"(x));
}

// Each accumulator is an operand of its own next multiplication, so that the compiler can hoist none out of the loop.
template <class Sum, class Step>
[[gnu::flatten]] void repeat(size_t step_count, Step step) {
  Sum start[kChains]{};
  make_opaque(start);
  Sum sums[kChains];
  UNROLLED for (size_t i = 0; i < kChains; ++i) sums[i] = start[i];
  const Sum other = start[0];
  for (size_t done = 0; done < step_count; done += kChains) {
    UNROLLED for (Sum& sum : sums) sum = step(sum, other), pin_register(sum);
  }
  UNROLLED for (size_t i = 0; i < kChains; ++i) start[i] = sums[i];
  make_opaque(start);
}

}  // namespace

void read_memory(const std::byte* bytes, size_t size) {
  const Strips streams{bytes, size / kStreams / kLineBytes * kLineBytes};
  Words sum{};
  for (size_t at = 0; at < streams.stride; at += kLineBytes) {
    UNROLLED for (size_t v = 0; v < kStreams; ++v) prefetch(streams[v], at + kPrefetchDistance),
        sum += load<Words>(streams[v] + at);
  }
  make_opaque(sum);
}

void multiply_at_peak(OperandType operand_type, size_t count) {
  const auto codes = [](auto sum, auto other) { return add_products(sum, Words(other), Words(sum)); };
  switch (operand_type) {
    case OperandType::floats:
      return repeat<Floats>(count / kLanes, [](Floats sum, Floats other) { return multiply_add(sum, other, sum); });
    case OperandType::shorts:
      return repeat<Ints>(count / (2 * kLanes),
                          [](Ints sum, Ints other) { return add_pair_products(sum, Shorts(other), Shorts(sum)); });
    case OperandType::whole_bytes:
      return repeat<Ints>(count / (4 * kLanes), codes);
    case OperandType::small_codes:
      return repeat<NarrowSums>(count / (4 * kLanes), codes);
  }
}

}  // namespace samovar::SAMOVAR_ISA
