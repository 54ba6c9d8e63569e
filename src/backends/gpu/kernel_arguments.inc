// The constants and structs that the host and the kernels must agree on. This file is compiled both as C++, through
// kernel_arguments.h, and as GLSL. Each struct named ...Arguments is what a launch passes to its kernel.
//
// Activations have one row for each token of the step. The rows of tokens that want logits come first, so an op that
// only those tokens need simply runs on fewer rows. The `order` buffer maps a token's index in the step to its row.
//
// Attention treats a run of at least GpuOptions::min_prefill_tokens tokens as prefill. It treats any shorter run as
// decode: a single token, a token with its drafts, or a small chunk of a prompt.

// Binding 0 of every kernel is an array of the step's counts. An argument named `count_index` is one of these indices.
const uint kAllRows = 0;
const uint kOutputRows = 1;
const uint kDraftRows = 2;
const uint kDecodeRows = 3;
const uint kDecodeTiles = 4;
const uint kPrefillTiles = 5;
const uint kStateRuns = 6;
const uint kReplays = 7;
const uint kCountKinds = 8;

const uint kRowAlignment = 32;  // in floats

const uint kInPrefillRun = 0xFFFFFFFFu;
const uint kNoMediaRow = 0xFFFFFFFFu;

struct StepRow {
  uint slot;       // the token's slot in its sequence
  uint run_begin;  // the slots of its run are [run_begin, run_end)
  uint run_end;
  uint span_end;  // of the slot's MediaSpan, if the plan's attention sees whole spans; otherwise 0
  uint table_starts[2];  // where the sequence's page table begins, for Group::full and for Group::window
  uint decode_row;       // its index among the rows of decode runs, or kInPrefillRun
};

struct StepToken {
  uint indices[3];   // in embedding tables, in the order of ops::Embed::By: its id, position and segment
  uint position[3];  // for RoPE, by Axis
  uint media_row;    // its index among the media rows of the step, or kNoMediaRow
};

// Up to kTileTokens consecutive tokens of one run. Flash attention takes their queries together. They all have the
// same span_end.
struct QueryTile {
  uint first_token;
  uint token_count;
  StepRow lead;  // a copy of the first token's StepRow, which saves the kernel one dependent load
};

// The tokens [first_token, token_end) of one sequence, which advance the recurrent state in the page at `state`.
struct StateRun {
  Address state;
  uint resumes;  // if 0, the state starts as zeros
  uint first_token;
  uint token_end;
  uint first_save;  // its StateSaves are [first_save, save_end)
  uint save_end;
  uint unused;
};

// After `last_token`, the recurrent state is written to the page at `state`.
struct StateSave {
  Address state;
  uint last_token;
  uint unused;
};

// ---- Rows ----

// The values of Activation in plan/plan.h.
const uint kNoActivation = 0;
const uint kSilu = 1;
const uint kGelu = 2;
const uint kGeluTanh = 3;
const uint kReluSquared = 4;
const uint kSigmoid = 5;
const uint kSoftCap = 6;
const uint kClampedSwiglu = 7;

// The shape of a kernel's result, and the two operations that can be fused into the kernel's end.
struct Epilogue {
  uint count_index;
  uint repeat;  // result rows for each token: the number of active experts, or 1
  uint width;
  uint adds;          // add a second buffer, such as the residual
  uint quantizes;     // also write the result quantized to 8 bits, for the next matmul
  uint skips_floats;  // only the quantized result is read, so the floats are not stored
};

// Quantized activations have int8 codes, and four floats for each group of 32 values: the scale, and the scaled sums of
// the codes, which weights with offsets need. Each API's kernels arrange them in a row as they like.
const uint kQuantizedWords = 12;  // for 32 values

struct PointwiseArguments {
  Epilogue epilogue;
  uint input_width;  // the result's width, or 1 to broadcast
  uint activation;
  float limit;
  float factor;
  uint multiplies;
  uint clamps;  // the result, to [lowest, highest]
  float lowest;
  float highest;
};

struct MediaArguments {
  Epilogue epilogue;
  uint keeps_tokens;  // the rows of tokens are left as they are; otherwise their values are zeros
};

struct NormArguments {
  Epilogue epilogue;
  uint size;        // of a section that is normalized by itself
  uint is_centred;  // LayerNorm subtracts the mean, and RMSNorm does not
  uint gain_count;  // 0 if there are none
  uint bias_count;
  float epsilon;
  float factor;
};

struct AngleArguments {
  uint pair_count;
  uint original_context;  // these three are as in RopeTable
  float magnitude;
  float growth;
};

struct RopeArguments {
  Epilogue epilogue;
  uint head_size;
  uint pair_count;
};

// The source or the destination of a copy. Section i of a row starts at first + i * step.
struct CopySide {
  uint width;
  uint first;
  uint step;
};

struct CopyArguments {
  uint count_index;
  uint section_count;
  uint section_size;
  CopySide from;
  CopySide to;
};

// ---- Matmuls ----

// A matrix row is multiplied unit by unit, where a unit is 32 quantized weights or 8 floats. A span is 8 units. A row's
// spans are divided into parts of equal length (split-K). Each part is summed from zero, and the parts are then added
// in order. A kernel may give them to different threads or loop over them, and gets the same bits either way.
const uint kSpanUnits = 8;
const uint kSumParts = 16;   // the most parts
const uint kPanelRows = 16;  // matrix rows that are interleaved in memory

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

// ---- The top logits ----

const uint kTopCount = 128;
const uint kTopLanes = 256;
const uint kTopChunk = 8192;  // candidates that one workgroup selects from

// One pass of the selection. Each chunk of a row gives a block of [kTopCount logits][kTopCount tokens].
struct TopArguments {
  uint count;  // candidates in each row
  uint input_width;
  uint result_width;
  uint reads_blocks;  // the input is an earlier pass's result, and not a row of logits
};

// ---- MoE routing ----

const uint kMaxExperts = 1024;
const uint kRoutingLanes = 128;

// One of a token's active experts. Each such pair of token and expert has a row of its own, called a routed row.
struct ExpertChoice {
  uint expert;
  float gate_weight;
};

struct RoutingArguments {
  uint count_index;
  uint expert_count;
  uint active_count;
  uint list_stride;
  uint by_sigmoid;
  uint renormalizes;
  uint has_bias;
  float factor;
};

// ---- Attention ----

// The values of CacheType in plan/cache_type.h.
const uint kCacheF32 = 0;
const uint kCacheF16 = 1;
const uint kCacheBf16 = 2;
const uint kCacheF8 = 3;
const uint kCacheQ8 = 4;
const uint kCacheQ5 = 5;
const uint kCacheQ4 = 6;

const uint kPageSlots = 64;
const uint kMaxHeadSize = 1024;

// Where one layer's keys, or its values, lie in a KV cache page. Offsets count cells. A cell is four numbers of a float
// type, or one 32-bit word of an integer type. page_layout.h lays them out.
struct PageLayout {
  uint type;
  uint size;  // the head dimension
  uint padded_size;
  uint first_cell;
  uint head_step;  // the three strides, in cells
  uint slot_step;
  uint cell_step;
  float scale;  // multiplies the stored numbers; 1 except for FP8
};

struct KvWriteArguments {
  PageLayout layouts[2];  // keys and values
  uint head_count;
  uint group;         // the page Group: 0 for full attention, 1 for a sliding window
  uint rope_pairs;    // pairs of key dimensions that the fused RoPE rotates; 0 without RoPE
  uint keeps_finite;  // if a head's values are too large, store zeros for them and NaNs for the key; CUDA always does
};

struct RotateArguments {
  uint count_index;
  uint head_count;
  uint size;
  uint padded_size;
};

// How far ahead a token sees.
const uint kToOwnSlot = 0;
const uint kToSpanEnd = 1;
const uint kToRunEnd = 2;

// The attention mask, and the range of segments that one pass covers.
struct Mask {
  uint head_count;  // query heads
  uint window;      // the sliding window, or the context length if there is none
  uint first_slot;  // no token sees the slots before this one
  uint reach;       // one of the three above
  uint first_segment;  // counted from the first segment that the row's run attends to
  uint segment_count;
};

struct AttentionArguments {
  uint count_index;       // of the rows that need a result
  uint tile_count_index;  // kDecodeTiles or kPrefillTiles
  Mask mask;
  PageLayout keys;
  PageLayout values;
  uint group;
  uint gqa_ratio;  // query heads for each KV head
  uint workgroups_per_tile;
  uint query_size;
  float scale;  // of the scores; includes log2(e), so that the softmax can use exp2()
};

struct MergeArguments {
  Epilogue epilogue;
  Mask mask;
  PageLayout values;
  uint has_sinks;
  uint is_last_pass;
};

// ---- Recurrent states ----

const uint kStateLanes = 64;

struct StateArguments {
  uint count_index;
  uint offset;  // of this op's state in a state page, in floats
  uint head_count;
  uint key_head_count;
  uint key_size;
  uint value_size;  // for a convolution, the number of channels
  uint is_delta;    // Gated DeltaNet, or else Mamba-2
  uint is_delay;    // the convolution's kernel does ops::Delay: its result is the oldest input
  uint has_bias;
};
