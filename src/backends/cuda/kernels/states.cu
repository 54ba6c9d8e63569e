// The kernels with a recurrent state. A token's result does not depend on where its run starts, so prefill, decode and
// the replay of accepted draft tokens give the same bits.
#include "backends/cuda/kernels/kernel.h"

namespace samovar::gpu::cuda {

// The grid's z axis is [run].
struct StateKernel : KernelBase {
  float* results;
  const StateRun* runs;
  const StateSave* saves;
  const uint* order;

  // A replay applies the accepted draft tokens of the previous step to the state. It reads the inputs that were saved
  // then (the journals, see gpu/state_stages.cpp), and writes no results.
  DEVICE static bool is_replay(const StateArguments& args) { return args.count_index == kReplays; }

  DEVICE uint row_of(const StateArguments& args, uint token) const {
    return is_replay(args) ? token : load_constant(order + token);
  }

  DEVICE static float* state_in(const StateArguments& args, Address page) {
    return pointer_to<float>(page) + args.offset;
  }
};

// ops::Convolve: a causal depthwise convolution and SiLU. The state is the last inputs, as [tap][channel], and the
// constant is their number. No token waits for another, so a block's threads are [token][channel]. The grid is
// [run][1][kStateLanes channels]. ops::Delay keeps the same state, and so runs here too.
struct Convolve : StateKernel {
  static constexpr uint kMaxThreads = 8 * kStateLanes;

  const float* inputs;
  const float* taps;  // [channel][tap]
  const float* biases;
  StateArguments args;

  DEVICE void run() const {
    if (block_z() >= count(args.count_index)) return;
    const StateRun own = runs[block_z()];
    const uint channel = block_x() * kStateLanes + thread_index() % kStateLanes;
    if (channel < args.value_size && !is_replay(args)) write_results(own, channel);
    barrier();  // the old state has been read
    if (channel >= args.value_size || thread_index() >= kStateLanes) return;
    // Only the last save overwrites the run's own state. It moves old inputs forward, so it reads each before that.
    for (uint save = own.first_save; save < own.save_end; ++save) {
      const uint applied = saves[save].last_token + 1 - own.first_token;
      for (uint tap = 0; tap < history(); ++tap)
        state_in(args, saves[save].state)[tap * args.value_size + channel] = input_at(own, applied + tap, channel);
    }
  }

 private:
  DEVICE uint history() const { return constants[0]; }

  // `position` counts through the old state and then through the run's tokens.
  DEVICE float input_at(const StateRun& own, uint position, uint channel) const {
    if (position < history())
      return own.resumes != 0 ? state_in(args, own.state)[position * args.value_size + channel] : 0;
    const uint row = row_of(args, own.first_token + position - history());
    return load_constant(inputs + row_start(row, args.value_size) + channel);
  }

  DEVICE float convolved(const StateRun& own, uint position, uint channel) const {
    float sum = args.has_bias != 0 ? biases[channel] : 0;
    for (uint tap = 0; tap <= history(); ++tap)
      sum = fmaf(taps[channel * (history() + 1) + tap], input_at(own, position + tap, channel), sum);
    return sum * sigmoid(sum);
  }

  DEVICE void write_results(const StateRun& own, uint channel) const {
    for (uint i = thread_index() / kStateLanes; i < own.token_end - own.first_token; i += kMaxThreads / kStateLanes) {
      results[row_start(row_of(args, own.first_token + i), args.value_size) + channel] =
          args.is_delay != 0 ? input_at(own, i, channel) : convolved(own, i, channel);
    }
  }
};

// ops::Recur: the recurrence of Gated DeltaNet or Mamba-2. The state is [head][value dimension][key dimension].
// kColumnLanes lanes keep the column of one value dimension in registers, with kLaneQuads quads each, and apply the
// run's tokens to it one by one. The grid is [run][head][value dimensions].
template <uint kLaneQuads>
struct Recur : StateKernel {
  static constexpr uint kMaxThreads = kRecurThreads;

  const float* queries;
  const float* keys;
  const float* values;
  const float* steps;
  const float* rates;
  const float* head_constants;  // [step bias, decay, skip][head]
  StateArguments args;

  DEVICE void run() const {
    if (block_z() >= count(args.count_index)) return;
    const StateRun own = runs[block_z()];
    if (own.first_token == own.token_end) return;
    Floats column[kLaneQuads];
    UNROLLED(i, kLaneQuads) column[i] = own.resumes != 0 && has_quad(i) ? *quad_in(own.state, i) : Floats{};

    // A token's inputs are fetched while the token before it is applied, so that the chain does not wait for memory.
    Token next = fetch(own.first_token);
    uint save = own.first_save;
    for (uint index = own.first_token; index < own.token_end; ++index) {
      const Token token = next;
      next = fetch(min(index + 1, own.token_end - 1));
      apply(token, column);
      for (; save < own.save_end && saves[save].last_token == index; ++save) {
        UNROLLED(i, kLaneQuads) {
          if (has_quad(i)) *quad_in(saves[save].state, i) = column[i];
        }
      }
    }
  }

 private:
  struct Token {
    Floats query[kLaneQuads];
    Floats key[kLaneQuads];
    float value;
    float step;
    float rate;
    uint place;  // of its value and its result
  };

  DEVICE uint head() const { return block_y(); }
  DEVICE uint dimension() const { return (block_x() * kMaxThreads + thread_index()) / kColumnLanes; }
  DEVICE static uint own_quad(uint i) { return i * kColumnLanes + thread_index() % kColumnLanes; }
  DEVICE bool has_quad(uint i) const { return dimension() < args.value_size && 4 * own_quad(i) < args.key_size; }

  DEVICE Floats* quad_in(Address page, uint i) const {
    const uint column = head() * args.value_size + dimension();
    return reinterpret_cast<Floats*>(state_in(args, page)) + column * ceil_div(args.key_size, 4) + own_quad(i);
  }

  // Zeros past the end of the head.
  DEVICE Floats quad_of(const float* vector, uint i) const {
    const uint first = 4 * own_quad(i);
    if (args.key_size % 4 == 0)
      return first < args.key_size ? *reinterpret_cast<const Floats*>(vector + first) : Floats{};
    Floats quad;
    UNROLLED(j, 4) quad.at[j] = first + j < args.key_size ? vector[first + j] : 0;
    return quad;
  }

  DEVICE Token fetch(uint index) const {
    const uint row = row_of(args, index);
    const uint key_head =
        args.is_delta != 0 ? head() % args.key_head_count : head() / (args.head_count / args.key_head_count);
    const uint start = row_start(row, args.key_head_count * args.key_size) + key_head * args.key_size;
    Token token;
    UNROLLED(i, kLaneQuads) {
      token.query[i] = quad_of(queries + start, i);
      token.key[i] = quad_of(keys + start, i);
    }
    token.place = row_start(row, args.head_count * args.value_size) + head() * args.value_size + dimension();
    token.value = dimension() < args.value_size ? values[token.place] : 0;
    token.step = steps[row_start(row, args.head_count) + head()];
    token.rate = args.is_delta != 0 ? rates[row_start(row, args.head_count) + head()] : 0;
    return token;
  }

  DEVICE static float dot(const Floats (&left)[kLaneQuads], const Floats (&right)[kLaneQuads]) {
    Floats sums{};
    UNROLLED(i, kLaneQuads)
      UNROLLED(j, 4) sums.at[j] = fmaf(left[i].at[j], right[i].at[j], sums.at[j]);
    return sum_of_lanes<kColumnLanes>((sums.at[0] + sums.at[1]) + (sums.at[2] + sums.at[3]));
  }

  DEVICE static float softplus(float x) { return (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x))); }
  DEVICE float head_constant(uint which) const {
    return load_constant(head_constants + which * args.head_count + head());
  }

  DEVICE void apply(const Token& token, Floats (&column)[kLaneQuads]) const {
    const float step = softplus(token.step + head_constant(0));
    const float decay = expf(step * head_constant(1));
    const float update =
        args.is_delta != 0 ? (token.value - decay * dot(column, token.key)) * sigmoid(token.rate) : token.value * step;
    UNROLLED(i, kLaneQuads)
      UNROLLED(j, 4) column[i].at[j] = fmaf(token.key[i].at[j], update, column[i].at[j] * decay);
    const float result = fmaf(head_constant(2), token.value, dot(column, token.query));
    if (own_quad(0) == 0 && has_quad(0) && !is_replay(args)) results[token.place] = result;
  }
};

KERNEL(convolve, Convolve)
KERNEL(recur_64, Recur<2>)
KERNEL(recur_128, Recur<4>)
KERNEL(recur_256, Recur<8>)

}  // namespace samovar::gpu::cuda
