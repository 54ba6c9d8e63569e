// GEMM: a weight matrix times many tokens, as in prefill, where arithmetic is the limit. A workgroup unpacks each unit
// of its matrix rows once, into shared memory, and prefetches the next units into registers while it multiplies. Each
// lane accumulates kLaneRows rows by 4 tokens of the result.
//
// A few tokens have too few results to occupy a device. The workgroup is then kSplits sets of lanes with the same rows
// and tokens, which sum consecutive parts of the rows at the same time (split-K).
#version 460
#define PREFETCHES
#include "common.glsl"
#include "matmul.glsl"
#include "gemm.glsl"

layout(constant_id = 6) const uint kRows = 64;  // at least kTokens
layout(constant_id = 7) const uint kTokens = 64;
layout(constant_id = 8) const uint kLaneRows = 4;
layout(constant_id = 9) const uint kSplits = 1;
layout(constant_id = 10) const bool kLoopsOverWords = false;

const uint kRowLanes = kRows / kLaneRows;
const uint kTokenLanes = kTokens / kGemmLaneTokens;
const uint kSplitLanes = kRowLanes * kTokenLanes;
const uint kUnits = kSplitLanes / kRows;  // that a split stages at a time; each lane unpacks one unit of one row

shared Weights staged_weights[kSplits][kUnits][kRows];
shared Inputs staged_inputs[kSplits][kUnits][kTokens + 1];
shared vec4 part_sums[kSplits][kSplits > 1 ? kSplitLanes : 1];

// A vec4 has one number for each of the lane's tokens.
vec4 sums[kLaneRows];    // of the current part
vec4 totals[kLaneRows];  // only those of split 0 count

#define SPLIT (LANE / kSplitLanes % kSplits)
#define SPLIT_LANE (LANE % kSplitLanes)
#define FOR_OWN_RESULTS UNROLLED(i, kLaneRows) UNROLLED(t, kGemmLaneTokens)

uint own_row(uint i) { return i * kRowLanes + LANE % kRowLanes; }
uint own_token(uint t) { return t * kTokenLanes + SPLIT_LANE / kRowLanes; }

// ---- Prefetching into registers, and staging in shared memory ----
//
// `first` is the first unit of split 0's stage. Each further split is one part ahead.

uint input_row;
Inputs next_inputs;

uint own_first(uint first) { return first + SPLIT * args.part_units; }
// The last prefetch, and a split that has no part left, would otherwise read past the matrix's memory.
uint own_weight_unit(uint first) { return min(own_first(first) + SPLIT_LANE / kRows, unit_count() - 1); }
bool stages_inputs() { return SPLIT_LANE < kUnits * kTokens; }

// The `if` around the inputs also keeps a compiler from moving their loads down to where they are used.
void fetch(uint first) {
  const uint input_unit = own_first(first) + LANE % kUnits;
  prefetch_unit(0, own_weight_unit(first));
  next_inputs = kNoInputs;
  if (stages_inputs() && input_unit < unit_count()) next_inputs = read_inputs(input_row, input_unit);
}

void stage_fetched(uint first) {
  const Weights weights = prefetched_unit(0, own_weight_unit(first));
  barrier();
  staged_weights[SPLIT][SPLIT_LANE / kRows][LANE % kRows] = weights;
  if (stages_inputs()) staged_inputs[SPLIT][LANE % kUnits][SPLIT_LANE / kUnits] = next_inputs;
  barrier();
}

// ---- Arithmetic ----

void add_whole_unit(uint unit) {
  Inputs inputs[kGemmLaneTokens];
  UNROLLED(t, kGemmLaneTokens) inputs[t] = staged_inputs[SPLIT][unit][own_token(t)];
  UNROLLED(i, kLaneRows) {
    const Weights weights = staged_weights[SPLIT][unit][own_row(i)];
    UNROLLED(t, kGemmLaneTokens) sums[i][t] = add_unit(sums[i][t], weights, inputs[t]);
  }
}

#ifdef QUANTIZED
#define STAGED_WEIGHTS staged_weights[SPLIT][unit][own_row(i)]
#define STAGED_INPUTS staged_inputs[SPLIT][unit][own_token(t)]

// Without packed dot products, each code takes a register of its own, and a whole unit of them would not fit.
void add_unit_by_words(uint unit) {
  ivec2 dots[kLaneRows][kGemmLaneTokens];
  FOR_OWN_RESULTS dots[i][t] = ivec2(0);
  [[dont_unroll]] for (uint index = 0; index < 4; ++index) {
    uvec2 inputs[kGemmLaneTokens];
    UNROLLED(t, kGemmLaneTokens) inputs[t] = uvec2(STAGED_INPUTS.low[index], STAGED_INPUTS.high[index]);
    UNROLLED(i, kLaneRows) {
      const uvec2 weights = uvec2(STAGED_WEIGHTS.low[index], STAGED_WEIGHTS.high[index]);
      UNROLLED(t, kGemmLaneTokens) {
        dots[i][t].x += dot_bytes(weights.x, inputs[t].x);
        dots[i][t][kUnitTerms - 1] += dot_bytes(weights.y, inputs[t].y);
      }
    }
  }
  vec4 input_factors[kGemmLaneTokens];
  UNROLLED(t, kGemmLaneTokens) input_factors[t] = STAGED_INPUTS.factors;
  UNROLLED(i, kLaneRows) {
    const vec4 factors = STAGED_WEIGHTS.factors;
    UNROLLED(t, kGemmLaneTokens) sums[i][t] = add_terms(sums[i][t], dots[i][t], factors, input_factors[t]);
  }
}
#else
#define add_unit_by_words add_whole_unit
#endif

void add_staged_units(uint first) {
  const uint count = min(kUnits, unit_count() - min(own_first(first), unit_count()));
  [[dont_unroll]] for (uint unit = 0; unit < count; ++unit) {
    if (kLoopsOverWords) {
      add_unit_by_words(unit);
    } else {
      add_whole_unit(unit);
    }
  }
}

// Adds the splits' parts to the totals, in order. A part past the end of the row is zero, and changes no bit.
void add_parts() {
  UNROLLED(i, kLaneRows) {
    precise vec4 total = totals[i] + sums[i];
    if (kSplits > 1) {
      barrier();
      part_sums[SPLIT][SPLIT_LANE] = sums[i];
      barrier();
      for (uint split = 1; SPLIT == 0 && split < kSplits; ++split) total += part_sums[split][SPLIT_LANE];
    }
    totals[i] = total;
  }
}

void sum_all_parts() {
  UNROLLED(i, kLaneRows) totals[i] = vec4(0);
  fetch(0);
  stage_fetched(0);
  for (uint part = 0; part < unit_count(); part += kSplits * args.part_units) {
    const uint end = min(part + args.part_units, unit_count());
    UNROLLED(i, kLaneRows) sums[i] = vec4(0);
    for (uint first = part; first < end; first += kUnits) {
      const uint next = first + kUnits < end ? first + kUnits : part + kSplits * args.part_units;
      fetch(next);
      add_staged_units(first);
      stage_fetched(next);
    }
    add_parts();
  }
}

// ---- Results ----

uint own_index(uint i) { return gl_WorkGroupID.y * kRows + own_row(i); }

// All addends are loaded before any result is stored, so that the loads do not wait for each other.
void write_results(uint first_token) {
  uvec4 starts;
  UNROLLED(t, kGemmLaneTokens) starts[t] = row_start(row_of(first_token + own_token(t)), args.matrix.rows);
  if (args.matrix.bias_at != 0) UNROLLED(i, kLaneRows) {
    seek_row(EXPERT, own_index(i));
    precise vec4 biased = totals[i] + bias();
    totals[i] = biased;
  }
  if (args.epilogue.adds != 0) FOR_OWN_RESULTS
    totals[i][t] = added(totals[i][t], addends[starts[t] + min(own_index(i), args.matrix.rows - 1)]);
  FOR_OWN_RESULTS {
    if (first_token + own_token(t) < token_count && own_index(i) < args.matrix.rows)
      results[starts[t] + own_index(i)] = totals[i][t];
  }
}

void multiply_from(uint first_token) {
  input_row = input_row_of(first_token + SPLIT_LANE / kUnits);
  seek_row(EXPERT, gl_WorkGroupID.y * kRows + LANE % kRows);
  sum_all_parts();
  if (SPLIT == 0) write_results(first_token);
}

void main() { multiply_all(kTokens); }
