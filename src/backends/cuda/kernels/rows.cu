// The kernels that compute each row from that row alone: norms, RoPE, elementwise ops, copies and media rows.
// backends/gpu/row_stages.cpp launches them.
#include "backends/cuda/kernels/activations.h"
#include "backends/cuda/kernels/epilogue.h"
#include "backends/cuda/kernels/rope.h"

namespace samovar::gpu::cuda {

// The constants are the threads, and the values of each. The grid is [row][range of values].
struct ElementwiseKernel : RowKernel {
  static constexpr bool kHasFixedThreads = false;
  static constexpr uint kMaxValues = 4;

  DEVICE BlockRange<kMaxValues> own_range(const Epilogue& epilogue) const {
    const uint size = constants[0] * constants[1];
    return {block_x() * size, min((block_x() + 1) * size, epilogue.width), {}};
  }
};

// activation(input) * factor * multiplier. It serves ops::Add, ops::Scale, ops::Clamp and ops::Gate, the activation
// after a GEMM, and the quantization of activations where no other kernel can fuse it.
struct Pointwise : ElementwiseKernel {
  const float* inputs;
  const float* multipliers;
  PointwiseArguments args;

  DEVICE void run() const {
    const uint row = block_y();
    if (!has_row(args.epilogue, row)) return;
    auto range = own_range(args.epilogue);
    float own_multipliers[kMaxValues] = {};
    range.for_each([&](uint i, uint index) {
      range.values[i] = inputs[row_start(row, args.input_width) + min(index, args.input_width - 1)];
      if (args.multiplies != 0) own_multipliers[i] = multipliers[row_start(row, args.epilogue.width) + index];
    });
    range.for_each([&](uint i, uint /*index*/) {
      const float value = activate(args.activation, args.limit, range.values[i]) * args.factor;
      range.values[i] = args.multiplies != 0 ? gated(args.activation, args.limit, value, own_multipliers[i]) : value;
      if (args.clamps != 0) range.values[i] = clamped(range.values[i]);
    });
    range.finish(*this, args.epilogue, row);
  }

 private:
  // Unlike fminf() and fmaxf(), this keeps a NaN.
  DEVICE float clamped(float x) const { return x < args.lowest ? args.lowest : x > args.highest ? args.highest : x; }
};

// ops::ReadMedia. The results may be the addends' buffer.
struct ReadMedia : ElementwiseKernel {
  const float* media;  // [media row of the step][width]
  const StepToken* tokens;
  MediaArguments args;

  DEVICE void run() const {
    const uint row = block_y();
    if (!has_row(args.epilogue, row)) return;
    const uint source = tokens[row].media_row;
    if (source == kNoMediaRow && args.keeps_tokens != 0) return;
    auto range = own_range(args.epilogue);
    if (source != kNoMediaRow)
      range.for_each(
          [&](uint i, uint index) { range.values[i] = media[row_start(source, args.epilogue.width) + index]; });
    range.finish(*this, args.epilogue, row);
  }
};

// RoPE as a kernel of its own, as for queries. The keys' RoPE is usually fused into the KV write.
struct Rope : ElementwiseKernel {
  const float* inputs;
  const float* angles;
  RopeArguments args;

  DEVICE void run() const {
    const uint row = block_y();
    if (!has_row(args.epilogue, row)) return;
    auto range = own_range(args.epilogue);
    RopeOperands operands[kMaxValues] = {};
    range.for_each([&](uint i, uint index) {
      const uint dimension = index % args.head_size;
      const float* head = inputs + row_start(row, args.epilogue.width) + index - dimension;
      operands[i] = RopeOperands::load(head, dimension, angles, row, args.pair_count);
    });
    range.for_each([&](uint i, uint /*index*/) { range.values[i] = operands[i].rotated(); });
    range.finish(*this, args.epilogue, row);
  }
};

// The end of an MoE op: sums the outputs of a token's active experts, each times its gate weight. The third constant
// is their number.
struct MoeCombine : ElementwiseKernel {
  const float* routed;  // [row][active expert][width]
  const ExpertChoice* choices;
  Epilogue epilogue;

  DEVICE void run() const {
    const uint row = block_y();
    if (!has_row(epilogue, row)) return;
    auto range = own_range(epilogue);
    for (uint source = row * constants[2]; source < (row + 1) * constants[2]; ++source) {
      range.for_each([&](uint i, uint index) {
        const float output = routed[row_start(source, epilogue.width) + index];
        range.values[i] = fmaf(choices[source].gate_weight, output, range.values[i]);
      });
    }
    range.finish(*this, epilogue, row);
  }
};

// RMSNorm and LayerNorm. The constants are the threads, and the values of each. The grid is [row][section][range]. If
// a section has several ranges, the block of each range sums the whole section.
struct Norm : RowKernel {
  static constexpr bool kHasFixedThreads = false;
  static constexpr uint kMaxValues = 16;
  struct Shared {
    float warp_sums[2][kMaxThreads / kWarpLanes];
  };

  const float* inputs;
  const float* gains;
  const float* biases;
  NormArguments args;

  DEVICE void run() const {
    const uint row = block_y();
    if (!has_row(args.epilogue, row)) return;
    const uint ranges = ceil_div(args.size, range_size());
    const uint section = block_x() / ranges * args.size;
    const uint begin = section + block_x() % ranges * range_size();
    const float* own_row = inputs + row_start(row, args.epilogue.width);

    // These loads are in flight while the sums are computed.
    BlockRange<kMaxValues> range{begin, min(begin + range_size(), section + args.size), {}};
    float own_gains[kMaxValues] = {};
    range.for_each([&](uint i, uint index) {
      range.values[i] = own_row[index];
      own_gains[i] = args.gain_count > 0 ? gains[args.gain_count > args.size ? index : index - section] : 1;
    });
    const float mean = args.is_centred != 0 ? average<false>(own_row + section, 0) : 0;
    const float factor = args.factor / sqrtf(average<true>(own_row + section, mean) + args.epsilon);
    range.for_each([&](uint i, uint /*index*/) { range.values[i] = (range.values[i] - mean) * factor * own_gains[i]; });
    if (args.bias_count > 0)
      range.add([&](uint index) { return biases[args.bias_count > args.size ? index : index - section]; });
    range.finish(*this, args.epilogue, row);
  }

 private:
  DEVICE uint range_size() const { return constants[0] * constants[1]; }

  // The mean of (value - mean) over a section, or the mean of its squares. The whole block must call this.
  template <bool kSquares>
  DEVICE float average(const float* section, float mean) const {
    float sum = 0;
    for (uint first = 0; first < args.size; first += kMaxValues * thread_count()) {
      BlockRange<kMaxValues> range{first, min(first + kMaxValues * thread_count(), args.size), {}};
      range.for_each([&](uint i, uint index) { range.values[i] = section[index]; });
      range.for_each([&](uint i, uint /*index*/) {
        const float value = range.values[i] - mean;
        if (range.index_of(i) < range.end) sum = fmaf(value, kSquares ? value : 1, sum);
      });
    }
    float* warp_sums = shared_as<Shared>().warp_sums[kSquares ? 1 : 0];
    sum = sum_of_lanes<kWarpLanes>(sum);
    if (lane_index() == 0) warp_sums[warp_index()] = sum;
    barrier();
    sum = 0;
    for (uint warp = 0; warp < thread_count() / kWarpLanes; ++warp) sum += warp_sums[warp];
    return sum / static_cast<float>(args.size);
  }
};

// Computes RoPE's cosines and sines once for each row of a step. An angle is reduced in integers, so it is as precise
// at the end of a long context as at its start. The grid is [row].
struct RopeAngles : KernelBase {
  static constexpr uint kMaxThreads = 64;

  float* angles;  // [row][cosines, sines][pair]
  const StepToken* tokens;
  const uint64_t* frequencies;  // turns for each position, times 2^64
  const uint* axes;             // of the position, for each frequency
  AngleArguments args;

  DEVICE void run() const {
    const uint row = block_y();
    if (!has_row(kAllRows, row)) return;
    const uint* position = tokens[row].position;
    const uint whole_contexts = position[0] / args.original_context;
    const float magnitude = args.magnitude * (1 + args.growth * logf(1 + static_cast<float>(whole_contexts)));
    float* own = angles + row_start(row, 2 * args.pair_count);
    for (uint pair = thread_index(); pair < args.pair_count; pair += kMaxThreads) {
      const FloatPair point = on_unit_circle(static_cast<uint>(position[axes[pair]] * frequencies[pair] >> 32));
      own[pair] = point.at[0] * magnitude;
      own[args.pair_count + pair] = point.at[1] * magnitude;
    }
  }

 private:
  // The cosine and the sine of `phase` / 2^32 turns, from their series. CUDA's sinf() would need a stack.
  DEVICE static FloatPair on_unit_circle(uint phase) {
    const uint quadrant = (phase + (1U << 29)) >> 30;
    const float x = static_cast<float>(static_cast<int>(phase - (quadrant << 30))) * (6.283185307F / 0x1p32F);
    float cosine = 1;
    float sine = 1;
    UNROLLED(term, 5) {
      const auto power = static_cast<float>(10 - 2 * term);
      cosine = fmaf(cosine * (x * x), -1 / (power * (power - 1)), 1);
      sine = fmaf(sine * (x * x), -1 / (power * (power + 1)), 1);
    }
    const float sign = quadrant < 2 ? 1 : -1;
    if (quadrant % 2 == 0) return {{sign * cosine, sign * sine * x}};
    return {{-sign * sine * x, sign * cosine}};
  }
};

// A strided copy of sections of each row, for ops::Slice and ops::Join, and to save the rows of draft tokens in a
// journal. The grid is [row][values], with one value for each thread.
struct Copy : KernelBase {
  static constexpr bool kHasFixedThreads = false;

  float* results;
  const float* inputs;
  const uint* draft_rows;
  CopyArguments args;

  DEVICE void run() const {
    const uint row = block_y();
    const uint index = block_x() * thread_count() + thread_index();
    if (!has_row(args.count_index, row) || index >= args.section_count * args.section_size) return;
    const uint source = args.count_index == kDraftRows ? draft_rows[row] : row;
    results[place_in(args.to, row, index)] = inputs[place_in(args.from, source, index)];
  }

 private:
  DEVICE uint place_in(const CopySide& side, uint row, uint index) const {
    return row_start(row, side.width) + side.first + index / args.section_size * side.step + index % args.section_size;
  }
};

KERNEL(pointwise, Pointwise)
KERNEL(read_media, ReadMedia)
KERNEL(rope, Rope)
KERNEL(moe_combine, MoeCombine)
KERNEL(norm, Norm)
KERNEL(rope_angles, RopeAngles)
KERNEL(copy, Copy)

}  // namespace samovar::gpu::cuda
