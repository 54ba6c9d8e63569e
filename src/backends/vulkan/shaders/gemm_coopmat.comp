// GEMM of a quantized weight matrix on cooperative matrices (tensor cores). The fragments compute only the int8 dot
// products of the codes, which are exact. The lanes then scale and add those as gemv.comp does, with the same bits.
//
// A workgroup stages kUnits units of its matrix rows and its tokens in shared memory, and prefetches the next ones into
// registers while it multiplies. Each subgroup computes kRowFragments by kTokenFragments fragments of the result.
#version 460
#define PREFETCHES
#include "common.glsl"
#include "matmul.glsl"
#include "gemm.glsl"
#define SUM int
#include "coopmat.glsl"

layout(constant_id = 6) const uint kRows = 64;
layout(constant_id = 7) const uint kTokens = 64;
layout(constant_id = 8) const uint kUnits = 2;
layout(constant_id = 9) const uint kRowFragments = 1;
layout(constant_id = 10) const uint kTokenFragments = 1;
layout(constant_id = 11) const bool kUnrolls = false;

// A term of 16 weights (see integer_operands.glsl) fills only half of a fragment with K = 32. A unit is then staged as
// [low, zeros, high], from which [low, zeros] and [zeros, high] can be loaded.
const bool kPadsTerms = kHalvesDiffer && kK > 16;
const uint kTermFragments = kPadsTerms ? 1 : 32 / kUnitTerms / kK;
const uint kUnitWords = kPadsTerms ? 12 : 8;
const uint kTermFactors = kHasOffsets ? 2 : 1;

// A stride of an odd number of quads avoids bank conflicts in shared memory.
const uint kWeightStride = kUnits * kUnitWords + 4;
const uint kInputStride = kUnits * 8 + 4;
const uint kInputFactorStride = kTokens + 4;

shared uint weight_codes[kRows * kWeightStride];
shared uint input_codes[kTokens * kInputStride];
// Float bits, typed as int so that they load into SUMS.
shared int weight_factors[kUnits * kUnitTerms * kTermFactors * kRows];
shared int input_factors[kUnits * kUnitTerms * kTermFactors * kInputFactorStride];
shared uint result_rows[kTokens];

uint factors_of(uint unit, uint term, uint which) { return (unit * kUnitTerms + term) * kTermFactors + which; }

// ---- Prefetching into registers, and staging in shared memory ----

const uint kLaneUnits = kRows * kUnits / kLanes;  // all of one matrix row
const uint kLaneInputs = (kTokens * kUnits + kLanes - 1) / kLanes;
const uint kLaneCodes = (2 * kTokens * kUnits + kLanes - 1) / kLanes;

uint code_rows[kLaneCodes];
uint factor_rows[kLaneInputs];
uvec4 next_codes[kLaneCodes];
vec4 next_factors[kLaneInputs];

uint own_unit(uint i) { return LANE / kRows % (kUnits / kLaneUnits) * kLaneUnits + i; }
uint code_token(uint i) { return (i * kLanes + LANE) / (2 * kUnits) % kTokens; }
uint factor_token(uint i) { return (i * kLanes + LANE) / kUnits % kTokens; }

void fetch(uint stage) {
  const uint first = stage * kUnits;
  UNROLLED(i, kLaneUnits) prefetch_unit(i, first + own_unit(i));
  UNROLLED(i, kLaneCodes)
    next_codes[i] = read_input_codes(code_rows[i], 2 * unit_or_last(first + LANE / 2 % kUnits) + LANE % 2);
  UNROLLED(i, kLaneInputs) next_factors[i] = read_input_factors(factor_rows[i], unit_or_last(first + LANE % kUnits));
}

void stage_fetched(uint stage) {
  const uint first = stage * kUnits;
  const uint row = LANE % kRows;
  UNROLLED(i, kLaneUnits) {
    const Weights weights = prefetched_unit(i, first + own_unit(i));
    const uint start = row * kWeightStride + own_unit(i) * kUnitWords;
    UNROLLED(j, 4) weight_codes[start + j] = weights.low[j];
    UNROLLED(j, 4) weight_codes[start + kUnitWords - 4 + j] = weights.high[j];
    UNROLLED(term, kUnitTerms) UNROLLED(which, kTermFactors)
      weight_factors[factors_of(own_unit(i), term, which) * kRows + row] =
          floatBitsToInt(weights.factors[2 * which + term]);
  }
  UNROLLED(i, kLaneCodes)
    UNROLLED(j, 4) input_codes[code_token(i) * kInputStride + LANE % (2 * kUnits) * 4 + j] = next_codes[i][j];
  UNROLLED(i, kLaneInputs) UNROLLED(term, kUnitTerms) UNROLLED(which, kTermFactors) {
    const vec4 factors = has_unit(first + LANE % kUnits) ? next_factors[i] : vec4(0);  // or the unit adds nothing
    input_factors[factors_of(LANE % kUnits, term, which) * kInputFactorStride + factor_token(i)] =
        floatBitsToInt(input_term(factors, term)[which]);
  }
}

// ---- Arithmetic ----

#define FOR_OWN_RESULTS UNROLLED(r, kRowFragments) UNROLLED(t, kTokenFragments) UNROLLED(e, kLaneElements)

float sums[kRowFragments][kTokenFragments][kLaneElements];  // of the current part
float totals[kRowFragments][kTokenFragments][kLaneElements];

const uint kRowSubgroups = kRows / (kRowFragments * kM);

uint fragment_row(uint r) { return (gl_SubgroupID % kRowSubgroups * kRowFragments + r) * kM; }
uint fragment_token(uint t) { return (gl_SubgroupID / kRowSubgroups * kTokenFragments + t) * kN; }

// An integer accumulator that starts from the bits of 1.5 * 2^23 ends as the bits of that float plus the dot product,
// so it needs no int-to-float conversion. A block's scale has so few bits that scale * kShift is exact. One fma
// therefore gives scale * dot product, rounded once.
const bool kShiftsDots = !kIsScaled;
const float kShift = 12582912;

float scaled(float scale, int dot) {
  precise float result = kShiftsDots ? fma(scale, intBitsToFloat(dot), scale * -kShift) : scale * dot;
  return result;
}

void add_staged_term(uint unit, uint term) {
  B_FRAGMENT(int8_t) inputs[kTokenFragments][kTermFragments];
  SUMS token_factors[kTokenFragments][kTermFactors];
  UNROLLED(t, kTokenFragments) {
    const uint start = fragment_token(t) * kInputStride + 8 * unit + (kPadsTerms ? 0 : 4 * term);
    UNROLLED(k, kTermFragments) coopMatLoad(inputs[t][k], input_codes, start + k * kK / 4, kInputStride, BY_COLUMN);
    UNROLLED(which, kTermFactors) {
      LOAD_FOR_COLUMNS(token_factors[t][which], input_factors,
                       factors_of(unit, term, which) * kInputFactorStride + fragment_token(t));
    }
  }
  UNROLLED(r, kRowFragments) {
    A_FRAGMENT(int8_t) weights[kTermFragments];
    SUMS row_factors[kTermFactors];
    const uint start = fragment_row(r) * kWeightStride + kUnitWords * unit + 4 * term;
    UNROLLED(k, kTermFragments) coopMatLoad(weights[k], weight_codes, start + k * kK / 4, kWeightStride, BY_ROW);
    UNROLLED(which, kTermFactors) {
      LOAD_FOR_ROWS(row_factors[which], weight_factors, factors_of(unit, term, which) * kRows + fragment_row(r));
    }
    UNROLLED(t, kTokenFragments) {
      SUMS dots = SUMS(kShiftsDots ? floatBitsToInt(kShift) : 0);
      UNROLLED(k, kTermFragments) dots = coopMatMulAdd(weights[k], inputs[t][k], dots);
      UNROLLED(e, kLaneElements) {
        const vec2 weight = intBitsToFloat(ivec2(row_factors[0][e], row_factors[kTermFactors - 1][e]));
        const vec2 token = intBitsToFloat(ivec2(token_factors[t][0][e], token_factors[t][kTermFactors - 1][e]));
        sums[r][t][e] = add_term(sums[r][t][e], scaled(weight.x, dots[e]), weight.y, token);
      }
    }
  }
}

void sum_all_parts() {
  const uint stages = divide_up(unit_count(), kUnits);
  const uint part_stages = args.part_units / kUnits;
  FOR_OWN_RESULTS totals[r][t][e] = 0;
  fetch(0);
  for (uint part = 0; part < stages; part += part_stages) {
    FOR_OWN_RESULTS sums[r][t][e] = 0;
    for (uint stage = part; stage < min(part + part_stages, stages); ++stage) {
      barrier();
      stage_fetched(stage);
      barrier();
      fetch(min(stage + 1, stages - 1));
      if (kUnrolls) {
        UNROLLED(unit, kUnits) UNROLLED(term, kUnitTerms) add_staged_term(unit, term);
      } else {
        [[dont_unroll]] for (uint unit = 0; unit < kUnits; ++unit)
          UNROLLED(term, kUnitTerms) add_staged_term(unit, term);
      }
    }
    FOR_OWN_RESULTS totals[r][t][e] = added(totals[r][t][e], sums[r][t][e]);
  }
}

// ---- Results ----

void add_biases() {
  barrier();
  if (LANE < kRows) weight_factors[LANE] = floatBitsToInt(bias());
  barrier();
  UNROLLED(r, kRowFragments) {
    SUMS biases;
    LOAD_FOR_ROWS(biases, weight_factors, fragment_row(r));
    UNROLLED(t, kTokenFragments)
      UNROLLED(e, kLaneElements) totals[r][t][e] = added(totals[r][t][e], intBitsToFloat(biases[e]));
  }
}

// All addends are loaded before any result is stored, so that the loads do not wait for each other.
void write_results(uint first_token) {
  SUMS rows, columns;
  element_coordinates(rows, columns);
  const uint first_index = gl_WorkGroupID.y * kRows;
  if (args.epilogue.adds != 0) FOR_OWN_RESULTS {
    const uint start = row_start(result_rows[fragment_token(t) + columns[e]], args.matrix.rows);
    const uint index = min(first_index + fragment_row(r) + rows[e], args.matrix.rows - 1);
    totals[r][t][e] = added(totals[r][t][e], addends[start + index]);
  }
  FOR_OWN_RESULTS {
    const uint token = fragment_token(t) + columns[e];
    const uint index = first_index + fragment_row(r) + rows[e];
    if (first_token + token < token_count && index < args.matrix.rows)
      results[row_start(result_rows[token], args.matrix.rows) + index] = totals[r][t][e];
  }
}

void multiply_from(uint first_token) {
  prepare_coopmat();
  if (LANE < kTokens) result_rows[LANE] = row_of(first_token + LANE);
  UNROLLED(i, kLaneCodes) code_rows[i] = input_row_of(first_token + code_token(i));
  UNROLLED(i, kLaneInputs) factor_rows[i] = input_row_of(first_token + factor_token(i));
  if (kPadsTerms)
    UNROLLED(i, kLaneUnits)
      UNROLLED(j, 4) weight_codes[LANE % kRows * kWeightStride + own_unit(i) * kUnitWords + 4 + j] = 0;
  seek_row(EXPERT, gl_WorkGroupID.y * kRows + LANE % kRows);

  sum_all_parts();
  if (args.matrix.bias_at != 0) add_biases();
  write_results(first_token);
}

void main() { multiply_all(kTokens); }
