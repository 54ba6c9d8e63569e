// A quantized matrix times many rows, on the matrix units. Tiles take the dot products of the codes, which are exact, and
// the lanes then scale and add them as gemv.comp does, with the same bits.
//
// A workgroup stages kUnits units of its matrix rows and tokens in shared memory, and reads the next ones while it
// multiplies those. A subgroup has kRowTiles by kTokenTiles tiles of the result.
#version 460
#include "common.glsl"
#include "matrix.glsl"
#include "gemm.glsl"
#define SUM int
#include "tiles.glsl"

layout(constant_id = 6) const uint kRows = 64;
layout(constant_id = 7) const uint kTokens = 64;
layout(constant_id = 8) const uint kUnits = 2;
layout(constant_id = 9) const uint kRowTiles = 1;
layout(constant_id = 10) const uint kTokenTiles = 1;
layout(constant_id = 11) const bool kUnrolls = false;

// A term of 16 weights fills half of a wider tile. Zeros between the halves then make it [low, 0] or [0, high].
const bool kPadsTerms = kHalvesDiffer && kK > 16;
const uint kTermTiles = kPadsTerms ? 1 : 32 / kUnitTerms / kK;
const uint kUnitWords = kPadsTerms ? 12 : 8;
const uint kTermFactors = kHasOffsets ? 2 : 1;

// An odd number of quads in a row keeps rows out of each other's banks.
const uint kWeightStride = kUnits * kUnitWords + 4;
const uint kInputStride = kUnits * 8 + 4;
const uint kInputFactorStride = kTokens + 4;

shared uint weight_codes[kRows * kWeightStride];
shared uint input_codes[kTokens * kInputStride];
shared int weight_factors[kUnits * kUnitTerms * kTermFactors * kRows];  // floats, loaded as tiles of sums
shared int input_factors[kUnits * kUnitTerms * kTermFactors * kInputFactorStride];
shared uint result_rows[kTokens];

uint factors_of(uint unit, uint term, uint which) { return (unit * kUnitTerms + term) * kTermFactors + which; }

// ---- From memory through registers to shared memory ----

const uint kOwnUnits = kRows * kUnits / kLanes;  // of one matrix row
const uint kOwnInputs = (kTokens * kUnits + kLanes - 1) / kLanes;
const uint kOwnCodes = (2 * kTokens * kUnits + kLanes - 1) / kLanes;

uint code_rows[kOwnCodes];
uint factor_rows[kOwnInputs];
Weights next_weights[kOwnUnits];
uvec4 next_codes[kOwnCodes];
vec4 next_factors[kOwnInputs];

uint own_unit(uint i) { return LANE / kRows % (kUnits / kOwnUnits) * kOwnUnits + i; }
uint code_token(uint i) { return (i * kLanes + LANE) / (2 * kUnits) % kTokens; }
uint factor_token(uint i) { return (i * kLanes + LANE) / kUnits % kTokens; }

void fetch(uint stage) {
  const uint first = stage * kUnits;
  UNROLLED(i, kOwnUnits) next_weights[i] = read_unit(first + own_unit(i));
  UNROLLED(i, kOwnCodes) next_codes[i] = read_input_codes(code_rows[i], 2 * unit_or_last(first + LANE / 2 % kUnits) + LANE % 2);
  UNROLLED(i, kOwnInputs) {
    const vec4 factors = read_input_factors(factor_rows[i], unit_or_last(first + LANE % kUnits));
    next_factors[i] = has_unit(first + LANE % kUnits) ? factors : vec4(0);  // past the end, a unit adds nothing
  }
}

void stage_fetched() {
  const uint row = LANE % kRows;
  UNROLLED(i, kOwnUnits) {
    const uint start = row * kWeightStride + own_unit(i) * kUnitWords;
    UNROLLED(j, 4) weight_codes[start + j] = next_weights[i].low[j];
    UNROLLED(j, 4) weight_codes[start + kUnitWords - 4 + j] = next_weights[i].high[j];
    UNROLLED(term, kUnitTerms) UNROLLED(which, kTermFactors)
      weight_factors[factors_of(own_unit(i), term, which) * kRows + row] = floatBitsToInt(next_weights[i].factors[2 * which + term]);
  }
  UNROLLED(i, kOwnCodes) UNROLLED(j, 4) input_codes[code_token(i) * kInputStride + LANE % (2 * kUnits) * 4 + j] = next_codes[i][j];
  UNROLLED(i, kOwnInputs) UNROLLED(term, kUnitTerms) UNROLLED(which, kTermFactors) {
    input_factors[factors_of(LANE % kUnits, term, which) * kInputFactorStride + factor_token(i)] =
        floatBitsToInt(input_term(next_factors[i], term)[which]);
  }
}

// ---- Arithmetic ----

#define FOR_OWN_RESULTS UNROLLED(r, kRowTiles) UNROLLED(t, kTokenTiles) UNROLLED(e, kOwnElements)

float sums[kRowTiles][kTokenTiles][kOwnElements];  // of the part under way
float totals[kRowTiles][kTokenTiles][kOwnElements];

const uint kRowSubgroups = kRows / (kRowTiles * kM);

uint tile_row(uint r) { return (gl_SubgroupID % kRowSubgroups * kRowTiles + r) * kM; }
uint tile_token(uint t) { return (gl_SubgroupID / kRowSubgroups * kTokenTiles + t) * kN; }

// A dot product that starts from the bits of 1.5 * 2^23 is that float plus the product, with no conversion. A block's
// scale has few enough bits for its product with the shift to be exact, so one fma gives scale * product, rounded once.
const bool kShiftsDots = !kIsScaled;
const float kShift = 12582912;

float scaled(float scale, int dot) {
  precise float result = kShiftsDots ? fma(scale, intBitsToFloat(dot), scale * -kShift) : scale * dot;
  return result;
}

void add_staged_term(uint unit, uint term) {
  RIGHT_TILE(int8_t) inputs[kTokenTiles][kTermTiles];
  SUMS token_factors[kTokenTiles][kTermFactors];
  UNROLLED(t, kTokenTiles) {
    const uint start = tile_token(t) * kInputStride + 8 * unit + (kPadsTerms ? 0 : 4 * term);
    UNROLLED(k, kTermTiles) coopMatLoad(inputs[t][k], input_codes, start + k * kK / 4, kInputStride, BY_COLUMN);
    UNROLLED(which, kTermFactors) {
      LOAD_FOR_COLUMNS(token_factors[t][which], input_factors, factors_of(unit, term, which) * kInputFactorStride + tile_token(t));
    }
  }
  UNROLLED(r, kRowTiles) {
    LEFT_TILE(int8_t) weights[kTermTiles];
    SUMS row_factors[kTermFactors];
    const uint start = tile_row(r) * kWeightStride + kUnitWords * unit + 4 * term;
    UNROLLED(k, kTermTiles) coopMatLoad(weights[k], weight_codes, start + k * kK / 4, kWeightStride, BY_ROW);
    UNROLLED(which, kTermFactors) {
      LOAD_FOR_ROWS(row_factors[which], weight_factors, factors_of(unit, term, which) * kRows + tile_row(r));
    }
    UNROLLED(t, kTokenTiles) {
      SUMS dots = SUMS(kShiftsDots ? floatBitsToInt(kShift) : 0);
      UNROLLED(k, kTermTiles) dots = coopMatMulAdd(weights[k], inputs[t][k], dots);
      UNROLLED(e, kOwnElements) {
        const vec2 weight = intBitsToFloat(ivec2(row_factors[0][e], row_factors[kTermFactors - 1][e]));
        const vec2 token = intBitsToFloat(ivec2(token_factors[t][0][e], token_factors[t][kTermFactors - 1][e]));
        sums[r][t][e] = add_term(sums[r][t][e], scaled(weight.x, dots[e]), weight.y, token);
      }
    }
  }
}

void sum_all_parts() {
  const uint stages = divide_up(unit_count(), kUnits);
  const uint part_stages = the.part_units / kUnits;
  FOR_OWN_RESULTS totals[r][t][e] = 0;
  fetch(0);
  for (uint part = 0; part < stages; part += part_stages) {
    FOR_OWN_RESULTS sums[r][t][e] = 0;
    for (uint stage = part; stage < min(part + part_stages, stages); ++stage) {
      barrier();
      stage_fetched();
      barrier();
      fetch(min(stage + 1, stages - 1));
      if (kUnrolls) {
        UNROLLED(unit, kUnits) UNROLLED(term, kUnitTerms) add_staged_term(unit, term);
      } else {
        [[dont_unroll]] for (uint unit = 0; unit < kUnits; ++unit) UNROLLED(term, kUnitTerms) add_staged_term(unit, term);
      }
    }
    FOR_OWN_RESULTS totals[r][t][e] = added(totals[r][t][e], sums[r][t][e]);
  }
}

// ---- Results ----

void add_biases() {
  barrier();
  if (LANE < kRows) weight_factors[LANE] = int(row_quad(the.matrix.bias_at).x);
  barrier();
  UNROLLED(r, kRowTiles) {
    SUMS biases;
    LOAD_FOR_ROWS(biases, weight_factors, tile_row(r));
    UNROLLED(t, kTokenTiles) UNROLLED(e, kOwnElements) totals[r][t][e] = added(totals[r][t][e], intBitsToFloat(biases[e]));
  }
}

// All addends are read before any result is written, so that the reads do not wait for each other.
void write_results(uint first_token) {
  SUMS rows, columns;
  places_in_tile(rows, columns);
  const uint first_index = gl_WorkGroupID.y * kRows;
  if (the.outlet.adds != 0) FOR_OWN_RESULTS {
    const uint start = row_start(result_rows[tile_token(t) + columns[e]], the.matrix.rows);
    const uint index = min(first_index + tile_row(r) + rows[e], the.matrix.rows - 1);
    totals[r][t][e] = added(totals[r][t][e], addends[start + index]);
  }
  FOR_OWN_RESULTS {
    const uint token = tile_token(t) + columns[e];
    const uint index = first_index + tile_row(r) + rows[e];
    if (first_token + token < token_count && index < the.matrix.rows)
      results[row_start(result_rows[token], the.matrix.rows) + index] = totals[r][t][e];
  }
}

void multiply_from(uint first_token) {
  prepare_tiles();
  if (LANE < kTokens) result_rows[LANE] = row_of(first_token + LANE);
  UNROLLED(i, kOwnCodes) code_rows[i] = input_row_of(first_token + code_token(i));
  UNROLLED(i, kOwnInputs) factor_rows[i] = input_row_of(first_token + factor_token(i));
  if (kPadsTerms) UNROLLED(i, kOwnUnits) UNROLLED(j, 4) weight_codes[LANE % kRows * kWeightStride + own_unit(i) * kUnitWords + 4 + j] = 0;
  go_to_row(EXPERT, gl_WorkGroupID.y * kRows + LANE % kRows);

  sum_all_parts();
  if (the.matrix.bias_at != 0) add_biases();
  write_results(first_token);
}

void main() { multiply_all(kTokens); }
