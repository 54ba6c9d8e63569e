// What the host and the shaders must agree on. This file is both GLSL and, through ../interface.h, C++.
//
// A step's rows lie so that those that want logits come first. Ops that only they need then just take fewer rows.
// `order` gives each token's row, with tokens counted through the step's runs.

// Every shader has the step's counts at binding 0. An argument named `counted` is one of these places in them.
const uint kAllRows = 0;
const uint kOutputRows = 1;
const uint kTentativeRows = 2;
const uint kShortRunRows = 3;
const uint kShortRunBands = 4;
const uint kLongRunBands = 5;
const uint kStateRuns = 6;
const uint kReplays = 7;
const uint kCountKinds = 8;

const uint kRowAlignment = 32;  // in floats

const uint kInLongRun = 0xFFFFFFFFu;

struct StepRow {
  uint slot;
  uint run_begin;  // slots
  uint run_end;
  uint tables[2];  // where its run's page addresses begin: of the full group, and of the window group
  uint short_row;  // its place among the rows of short runs, or kInLongRun
};

// Consecutive tokens of one run, which attend together.
struct Band {
  uint first_token;
  uint token_count;
  StepRow lead;  // the first token's row, here so that a shader waits for one read less
};

struct StateRun {
  uvec2 state;
  uint resumes;  // if not, the state starts as zeros
  uint first_token;
  uint token_end;
  uint first_save;
  uint save_end;
  uint unused;
};

struct StateSave {
  uvec2 state;
  uint last_token;
  uint unused;
};

// ---- Rows ----

// The values of Activation.
const uint kNoActivation = 0;
const uint kSilu = 1;
const uint kGelu = 2;
const uint kGeluTanh = 3;
const uint kReluSquared = 4;
const uint kSigmoid = 5;
const uint kSoftCap = 6;
const uint kClampedSwiglu = 7;

// A shader's result, and the two ops after it that it can take on.
struct Outlet {
  uint counted;
  uint repeat;  // rows for each that is counted: the active experts, or 1
  uint width;
  uint adds;
  uint rounds;        // to 8 bits, for the next matmul
  uint skips_floats;  // nothing reads them, only the rounded values
};

// A rounded row is its codes, and then four floats for each 32 values: for each half, the scale and the scaled sum.
const uint kRoundedWords = 12;  // for 32 values

struct PointwiseArguments {
  Outlet outlet;
  uint input_width;  // the result's, or 1
  uint activation;
  float limit;
  float factor;
  uint multiplies;
};

struct NormArguments {
  Outlet outlet;
  uint size;
  uint is_centred;
  uint gain_count;  // 0 if there are none
  uint bias_count;
  float epsilon;
  float factor;
};

struct RopeArguments {
  Outlet outlet;
  uint head_size;
  uint pair_count;
};

struct CopyEnd {
  uint width;
  uint first;
  uint step;  // from run to run
};

struct CopyArguments {
  uint counted;
  uint run_count;
  uint run_size;
  CopyEnd from;
  CopyEnd to;
};

// ---- Matmuls ----

const uint kPanelRows = 16;
const uint kSumParts = 16;
const uint kSpanUnits = 8;
const uint kGemmRows = 64;
const uint kGemmLanes = 16;    // along each edge of a workgroup's results
const uint kLevelPairs = 256;  // in front of a codebook

// A matrix is cut into pieces, each somewhere in the device's memory. A piece is panels of 16 rows, which take turns
// quad by quad; a quad is 16 bytes. A row starts with the whole quads of each block. Then come each block's other words,
// each block's factor if that is less than a word, the row's scales, and its bias. Places and sizes are in quads.
struct MatrixLayout {
  uint rows;
  uint columns;
  uint row_quads;
  uint tails_at;
  uint factors_at;
  uint scales_at;
  uint scale_columns;
  uint bias_at;  // 0 without one
  uint piece_rows;
  uint piece_count;
};

struct MatmulArguments {
  Outlet outlet;
  MatrixLayout matrix;
  uint part_units;      // the length of each part of a sum
  uint expert_count;    // 0 if the rows are not routed
  uint first_matrix;    // a gated unit's multipliers follow its main matrices
  uint rows_per_input;  // routed rows that share a row of the input
  uint list_stride;
  uint activation;
  float limit;
};

// The addresses of a matmul's first two pieces follow its arguments, which spares most matmuls a read.
const uint kFirstPiecesOffset = 112;

// The specialization constants from this one on are a cooperative matrix's subgroup size, M, N and K.
const uint kFirstTileConstant = 12;

const uint kMostExperts = 1024;
const uint kRoutingLanes = 128;

struct Choice {
  uint expert;
  float share;
};

struct RoutingArguments {
  uint counted;
  uint expert_count;
  uint active_count;
  uint list_stride;
  uint by_sigmoid;
  uint renormalizes;
  uint has_bias;
  float factor;
};

// ---- Attention ----

// The values of CacheType.
const uint kCacheF32 = 0;
const uint kCacheF16 = 1;
const uint kCacheBf16 = 2;
const uint kCacheF8 = 3;
const uint kCacheQ8 = 4;
const uint kCacheQ5 = 5;
const uint kCacheQ4 = 6;

const uint kSheetSlots = 64;
const uint kLongestHead = 1024;

// A page's keys or values of one store. A cell is four numbers of a float type, or one word of an integer type.
struct Sheet {
  uint type;
  uint size;  // of a head
  uint padded_size;
  uint first_cell;
  uint head_step;  // in cells
  uint slot_step;
  uint cell_step;
  float scale;
};

struct RememberArguments {
  Sheet sheets[2];  // keys and values
  uint head_count;
  uint group;
  uint rope_pairs;    // that it turns in each key first
  uint keeps_finite;  // values are stored as zeros, with a NaN in their key, unless all are finite in f16
};

struct RotateArguments {
  uint counted;
  uint head_count;
  uint size;
  uint padded_size;
};

// What rows may see, and which of those segments one pass takes. They count from the first that a row's run sees.
struct Sight {
  uint head_count;
  uint window;
  uint is_causal;
  uint first_segment;
  uint segment_count;
};

struct AttendArguments {
  uint counted;
  uint counted_bands;
  Sight sight;
  Sheet keys;
  Sheet values;
  uint group;
  uint heads_per_store_head;
  uint chunks_per_band;
  uint query_size;
  float scale;
};

struct MergeArguments {
  Outlet outlet;
  Sight sight;
  Sheet values;
  uint has_sinks;
  uint is_last_pass;
};

// ---- States ----

const uint kStateLanes = 64;

struct StateArguments {
  uint counted;
  uint offset;  // in a page of states, in floats
  uint head_count;
  uint key_head_count;
  uint key_size;
  uint value_size;  // or a convolution's channels
  uint is_delta;
  uint has_bias;
};
