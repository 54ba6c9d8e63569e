// The ops that keep a state. Prompts and replies take the same way, token by token, while a tile stays in the
// first-level cache. A lane owns a channel, or a dimension of the value.
#include "backends/cpu/kernels/activations.h"
#include "backends/cpu/kernels/parts.h"

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kStateVectors = kTileValues / kLanes;
constexpr size_t kLineChains =
    kStateVectors < 8 ? 8 / kStateVectors : 1;  // sums that are under way at once, for each vector

// sums[v] = the sum over all lines of term(line, v) * factors[line]
template <class Term>
void sum_over_lines(size_t line_count, const float* factors, Floats (&sums)[kStateVectors], Term term) {
  Floats chains[kLineChains][kStateVectors] = {};
  const auto add_line = [&](size_t line, Floats(&chain)[kStateVectors]) {
    const Floats factor = splat(factors[line]);
    UNROLLED for (size_t v = 0; v < kStateVectors; ++v) chain[v] = multiply_add(term(line, v), factor, chain[v]);
  };
  size_t line = 0;
  for (; line + kLineChains <= line_count; line += kLineChains) {
    UNROLLED for (size_t i = 0; i < kLineChains; ++i) add_line(line + i, chains[i]);
  }
  for (; line < line_count; ++line) add_line(line, chains[0]);
  UNROLLED for (size_t v = 0; v < kStateVectors; ++v) {
    sums[v] = chains[0][v];
    UNROLLED for (size_t i = 1; i < kLineChains; ++i) sums[v] += chains[i][v];
  }
}

}  // namespace

[[gnu::flatten]] void convolve(const ConvolutionTile& given, size_t row_count, float* state) {
  const ConvolutionTile tile = given;  // the stores could alias it, as far as the compiler knows
  for (size_t row = 0; row < row_count; ++row) {
    for (size_t channel = 0; channel < tile.channels; channel += kLanes) {
      Floats sum = tile.bias != nullptr ? load(tile.bias + channel) : Floats{};
      Floats x = load(tile.in[row] + channel);
      for (size_t tap = tile.tap_count - 1; tap > 0; --tap) {
        float* kept = state + (tap - 1) * kTileChannels + channel;
        const Floats older = load(kept);
        store(kept, x);
        sum = multiply_add(std::exchange(x, older), load(tile.taps[tap] + channel), sum);
      }
      sum = multiply_add(x, load(tile.taps[0] + channel), sum);
      store(tile.out[row] + channel, activate(Activation::silu, sum));
    }
  }
}

[[gnu::flatten]] void recur(const RecurrenceTile& given, size_t row_count, float* __restrict state) {
  const RecurrenceTile tile = given;
  const auto at = [state](size_t line, size_t v) { return state + line * kTileValues + v * kLanes; };
  const auto count_of = [&](size_t v) { return tile.value_count - least(v * kLanes, tile.value_count); };
  for (size_t row = 0; row < row_count; ++row) {
    const float* key = tile.keys[row];
    const Floats kept = splat(tile.factors[row][0]);
    Floats sums[kStateVectors] = {};
    if (tile.corrects)
      sum_over_lines(tile.key_size, key, sums, [&](size_t line, size_t v) { return load(at(line, v)); });

    Floats values[kStateVectors];
    Floats written[kStateVectors];
    UNROLLED for (size_t v = 0; v < kStateVectors; ++v) {
      values[v] = load_up_to(tile.values[row] + v * kLanes, count_of(v));
      written[v] = (values[v] - sums[v] * kept) * tile.factors[row][1];
    }
    sum_over_lines(tile.key_size, tile.queries[row], sums, [&](size_t line, size_t v) {
      const Floats next = multiply_add(load(at(line, v)), kept, written[v] * key[line]);
      store(at(line, v), next);
      return next;
    });
    UNROLLED for (size_t v = 0; v < kStateVectors; ++v) {
      store_up_to(tile.out[row] + v * kLanes, multiply_add(values[v], splat(tile.skip), sums[v]), count_of(v));
    }
  }
}

}  // namespace samovar::SAMOVAR_ISA
