// What both product shaders share: finding a matrix's row, and the order of its sum.
//
// A row is multiplied unit by unit: 32 quantized weights, or 8 floats. Its units fall into at most 16 parts of equal
// length. Each part is summed from zero, and the parts are then added in order. So one shader can give the parts to 16
// lanes, and the other can walk through them, with the same bits.

layout(constant_id = 0) const uint kTokens = 1;  // that a lane multiplies with each weight
layout(constant_id = 1) const uint kType = 0;    // GGUF's number for it
layout(constant_id = 2) const bool kIsScaled = false;

layout(local_size_x = kPanelRows * kSumParts) in;
layout(push_constant) uniform Arguments { ProductArguments the; };
layout(binding = 1) writeonly buffer Results { float results[]; };
layout(binding = 2) readonly buffer Addends { float addends[]; };
layout(binding = 3) readonly buffer Pieces { uvec2 pieces[]; };  // [expert][piece]

layout(buffer_reference, buffer_reference_align = 4) readonly restrict buffer Piece { uint at[]; };

Piece piece;
uint row_origin;

// A row past the matrix's end reads as its last.
void go_to_row(uint expert, uint wanted) {
  const uint row = min(wanted, the.matrix.rows - 1);
  const uint within = row % the.matrix.piece_rows;
  piece = Piece(pieces[expert * the.matrix.piece_count + row / the.matrix.piece_rows]);
  row_origin = within / kPanelRows * kPanelRows * the.matrix.row_words + within % kPanelRows;
}

uint word(uint index) { return piece.at[row_origin + index * kPanelRows]; }
uvec2 two_words(uint first) { return uvec2(word(first), word(first + 1)); }
uvec4 four_words(uint first) { return uvec4(two_words(first), two_words(first + 2)); }

float scale_at(uint column) { return uintBitsToFloat(word(the.matrix.scales_at + column / the.matrix.scale_columns)); }

// These define kUnitColumns, Weights, Inputs, prepare_operands(), read_weights(), read_inputs() and add_unit().
#ifdef QUANTIZED
#include "integer_operands.glsl"
#else
#include "float_operands.glsl"
#endif

uint unit_count() { return divide_up(the.matrix.columns, kUnitColumns); }

// For the matrix's row that was gone to last.
void write_result(uint row, uint index, float sum) {
  if (index >= the.matrix.rows) return;
  const uint place = row_start(row, the.matrix.rows) + index;
  precise float result = sum;
  if (the.matrix.bias_at != 0) result += uintBitsToFloat(word(the.matrix.bias_at));
  if (the.outlet.adds != 0) result += addends[place];
  results[place] = result;
}
