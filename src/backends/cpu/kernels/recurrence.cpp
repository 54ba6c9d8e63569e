// The ops with a recurrent state: the causal convolution, Gated DeltaNet and Mamba-2. Prefill and decode both go token
// by token, so they give the same bits, and a tile of the state stays in the L1 cache meanwhile. A lane owns a channel,
// or a dimension of the value.
#include "backends/cpu/kernels/activations.h"
#include "backends/cpu/kernels/declarations.h"

namespace samovar::SAMOVAR_ISA {
namespace {

constexpr size_t kStateVectors = kTileValues / kLanes;
// Independent accumulators for each vector, to hide the latency of multiply_add().
constexpr size_t kSumChains = kStateVectors < 8 ? 8 / kStateVectors : 1;

// sums[v] = the sum over all key dimensions of term(dim, v) * factors[dim]
template <class Term>
void sum_over_key_dims(size_t key_size, const float* factors, Floats (&sums)[kStateVectors], Term term) {
  Floats chains[kSumChains][kStateVectors] = {};
  const auto add_dim = [&](size_t dim, Floats(&chain)[kStateVectors]) {
    const Floats factor = splat(factors[dim]);
    UNROLLED for (size_t v = 0; v < kStateVectors; ++v) chain[v] = multiply_add(term(dim, v), factor, chain[v]);
  };
  size_t dim = 0;
  for (; dim + kSumChains <= key_size; dim += kSumChains) {
    UNROLLED for (size_t i = 0; i < kSumChains; ++i) add_dim(dim + i, chains[i]);
  }
  for (; dim < key_size; ++dim) add_dim(dim, chains[0]);
  UNROLLED for (size_t v = 0; v < kStateVectors; ++v) {
    sums[v] = chains[0][v];
    UNROLLED for (size_t i = 1; i < kSumChains; ++i) sums[v] += chains[i][v];
  }
}

}  // namespace

[[gnu::flatten]] void convolve(const ConvolutionTile& given, size_t row_count, float* state) {
  const ConvolutionTile tile = given;  // copied, so that the compiler knows that no store aliases it
  for (size_t row = 0; row < row_count; ++row) {
    for (size_t channel = 0; channel < tile.channels; channel += kLanes) {
      Floats sum = tile.bias != nullptr ? load(tile.bias + channel) : Floats{};
      Floats x = load(tile.in[row] + channel);
      for (size_t tap = tile.tap_count - 1; tap > 0; --tap) {
        float* history = state + (tap - 1) * kTileChannels + channel;
        const Floats older = load(history);
        store(history, x);
        sum = multiply_add(std::exchange(x, older), load(tile.taps[tap] + channel), sum);
      }
      sum = multiply_add(x, load(tile.taps[0] + channel), sum);
      store(tile.out[row] + channel, activate(Activation::silu, sum));
    }
  }
}

[[gnu::flatten]] void recur(const RecurrenceTile& given, size_t row_count, float* __restrict state) {
  const RecurrenceTile tile = given;
  const auto at = [state](size_t dim, size_t v) { return state + dim * kTileValues + v * kLanes; };
  const auto count_of = [&](size_t v) { return tile.value_count - min_of(v * kLanes, tile.value_count); };
  for (size_t row = 0; row < row_count; ++row) {
    const float* key = tile.keys[row];
    const Floats decay = splat(tile.gates[row][0]);
    Floats sums[kStateVectors] = {};
    if (tile.is_delta_rule)
      sum_over_key_dims(tile.key_size, key, sums, [&](size_t dim, size_t v) { return load(at(dim, v)); });

    Floats values[kStateVectors];
    Floats update[kStateVectors];
    UNROLLED for (size_t v = 0; v < kStateVectors; ++v) {
      values[v] = load_up_to(tile.values[row] + v * kLanes, count_of(v));
      update[v] = (values[v] - sums[v] * decay) * tile.gates[row][1];
    }
    sum_over_key_dims(tile.key_size, tile.queries[row], sums, [&](size_t dim, size_t v) {
      const Floats next = multiply_add(load(at(dim, v)), decay, update[v] * key[dim]);
      store(at(dim, v), next);
      return next;
    });
    UNROLLED for (size_t v = 0; v < kStateVectors; ++v) {
      store_up_to(tile.out[row] + v * kLanes, multiply_add(values[v], splat(tile.skip), sums[v]), count_of(v));
    }
  }
}

}  // namespace samovar::SAMOVAR_ISA
