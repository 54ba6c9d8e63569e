// What the host and the matmul shaders must agree on, beyond backends/gpu/kernel_arguments.inc. This file is compiled
// both as GLSL and, through ../interface.h, as C++.

const uint kPanelRows = 16;          // matrix rows that are interleaved in memory
const uint kSumParts = 16;           // the most parts that a dot product is split into (see matmul.glsl)
const uint kSpanUnits = 8;           // units in a span (likewise)
const uint kGemmLaneTokens = 4;      // tokens that a lane of gemm.comp accumulates
const uint kMaxPrefetchedUnits = 4;  // units of weights that a lane of a GEMM can prefetch
const uint kLevelPairs = 256;        // words of a lookup table that come before its codebook

// How a weight matrix is stored on the device. It is cut into pieces of whole rows, each with its own address. A piece
// is a sequence of panels, and a panel interleaves 16 rows quad by quad (a quad is 16 bytes), so that loads are
// coalesced.
//
// A row holds, in order: the whole quads of all its blocks; the blocks' tails, which are the words that fill no quad;
// the blocks' factors, where a block's scale is smaller than a word; the row's f32 scales, if the weight has any; and
// its bias. The offsets (..._at) count quads.
struct MatrixLayout {
  uint rows;
  uint columns;
  uint row_quads;
  uint tails_at;
  uint factors_at;
  uint scales_at;
  uint scale_columns;  // columns that share an f32 scale
  uint bias_at;        // 0 if there is no bias
  uint piece_rows;
  uint piece_count;
};

struct MatmulArguments {
  Epilogue epilogue;
  MatrixLayout matrix;
  uint part_units;      // units in each part of a dot product
  uint expert_count;    // 0 outside an MoE op
  uint first_matrix;    // in a gated unit, the up matrices follow the gate matrices
  uint rows_per_input;  // consecutive routed rows that read the same input row
  uint list_stride;
  uint activation;
  float limit;
};

// The addresses of a matmul's first two pieces are push constants too, at this byte offset. That saves most matmuls a
// dependent load.
const uint kFirstPiecesOffset = 112;

// The specialization constants from this id on are a cooperative matrix's subgroup size, M, N and K.
const uint kFirstCoopmatConstant = 12;
