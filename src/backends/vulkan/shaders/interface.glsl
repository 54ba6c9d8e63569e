// What the host and the shaders must agree on. This file is both GLSL and, through ../interface.h, C++.
//
// A step's rows lie so that those that want logits come first. Ops that only they need then just take fewer rows.
// `order` gives each token's row, with tokens counted through the step's runs.

// Every shader has the step's counts at binding 0. An argument named `counted` is one of these places in them.
const uint kAllRows = 0;
const uint kOutputRows = 1;
const uint kTentativeRows = 2;
const uint kLoneBands = 3;
const uint kWideBands = 4;
const uint kStateRuns = 5;
const uint kReplays = 6;
const uint kCountKinds = 7;

const uint kRowAlignment = 32;  // in floats

struct StepRow {
  uint slot;
  uint run_begin;  // slots
  uint run_end;
  uint tables[2];  // where its run's page addresses begin: of the full group, and of the window group
};

// Consecutive tokens of one run, which attend together.
struct Band {
  uint first_token;
  uint token_count;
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
  uint rounds;  // to 8 bits, for the next product
};

const uint kRoundedWords = 12;  // for 32 values: their codes, the scale, the scaled sum of each half, and a gap

struct PointwiseArguments {
  Outlet outlet;
  uint input_width;  // the result's, or 1
  uint activation;
  float limit;
  float factor;
  uint multiplies;
  uint clamps_multiplier;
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

// ---- Products ----

const uint kPanelRows = 16;
const uint kSumParts = 16;
const uint kTileRows = 64;
const uint kTileLanes = 16;     // along each edge of a tile
const uint kLevelPairs = 256;   // in front of a codebook

// A matrix is cut into pieces, each somewhere in the device's memory. A piece is panels of 16 rows, which take turns
// word by word. A row is its blocks, then factors that would have misaligned them, then its scales, then its bias.
struct MatrixLayout {
  uint rows;
  uint columns;
  uint row_words;
  uint factors_at;
  uint scales_at;
  uint scale_columns;
  uint bias_at;  // 0 without one
  uint piece_rows;
  uint piece_count;
};

struct ProductArguments {
  Outlet outlet;
  MatrixLayout matrix;
  uint part_units;      // the length of each part of a sum
  uint is_routed;       // there is a matrix for each expert
  uint rows_per_input;  // routed rows that share a row of the input
  uint list_stride;
};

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

struct CombineArguments {
  Outlet outlet;
  uint active_count;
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
const uint kSegmentLength = 256;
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
