// What the matmul shaders share: finding a matrix's row, and the order of its sum.
//
// A row is multiplied unit by unit: 32 quantized weights, or 8 floats. A span is 8 units, and a row's spans fall into at
// most 16 parts of equal length. Each part is summed from zero, and the parts are then added in order. So a GEMV can
// give the parts to 16 lanes, and a GEMM can walk through them, with the same bits.

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const uint kLanes = 32;
layout(constant_id = 1) const uint kType = 0;  // GGUF's number for it
layout(constant_id = 2) const bool kIsScaled = false;
layout(constant_id = 3) const bool kHasWholeSpans = false;

layout(push_constant) uniform Arguments {
  MatmulArguments the;
  layout(offset = kFirstPiecesOffset) uvec2 first_pieces[2];
};
layout(binding = 5) readonly buffer Pieces { uvec2 pieces[]; };  // [matrix][piece]

layout(buffer_reference, buffer_reference_align = 16) readonly restrict buffer MatrixRow { uvec4 at[][kPanelRows]; };

MatrixRow matrix_row;

// A row past the matrix's end reads as its last.
void go_to_row(uint matrix, uint wanted) {
  const uint row = min(wanted, the.matrix.rows - 1);
  const uint own_piece = the.matrix.piece_count == 1 ? 0 : row / the.matrix.piece_rows;
  const uint within = row - own_piece * the.matrix.piece_rows;
  const uint piece = (the.first_matrix + matrix) * the.matrix.piece_count + own_piece;
  uvec2 address = piece == 0 ? first_pieces[0] : piece == 1 ? first_pieces[1] : pieces[piece];
  uint carry;
  address.x = uaddCarry(address.x, 16 * (within / kPanelRows * kPanelRows * the.matrix.row_quads + within % kPanelRows), carry);
  matrix_row = MatrixRow(uvec2(address.x, address.y + carry));
}

// A span may reach past the row's end, where nothing is used.
uvec4 row_quad(uint index) { return matrix_row.at[kHasWholeSpans ? index : min(index, the.matrix.row_quads - 1)][0]; }

uint word_in(uvec4 quad, uint index) {
  const uvec2 pair = (index & 2) == 0 ? quad.xy : quad.zw;
  return (index & 1) == 0 ? pair.x : pair.y;
}

uint row_word(uint first_quad, uint index) { return word_in(row_quad(first_quad + index / 4), index); }

float scale_at(uint column) { return uintBitsToFloat(row_word(the.matrix.scales_at, column / the.matrix.scale_columns)); }

// Of the row that was gone to last.
float with_bias(float sum) {
  precise float result = the.matrix.bias_at != 0 ? sum + uintBitsToFloat(row_quad(the.matrix.bias_at).x) : sum;
  return result;
}

// These define kUnitColumns, Weights, Inputs, prepare_operands(), read_span(), read_weights(), read_inputs() and
// add_unit().
#ifdef QUANTIZED
#include "integer_operands.glsl"
#else
#include "float_operands.glsl"
#endif

uint unit_count() { return divide_up(the.matrix.columns, kUnitColumns); }
bool has_unit(uint unit) { return kHasWholeSpans || unit < unit_count(); }
uint unit_or_last(uint unit) { return has_unit(unit) ? unit : unit_count() - 1; }

// For the GEMMs. Past the row's end, it reads the last unit.
Weights read_unit(uint wanted) { return read_weights(unit_or_last(wanted) / kSpanUnits, unit_or_last(wanted) % kSpanUnits); }
