// Cooperative matrices, here called tiles: a subgroup multiplies M by K numbers with K by N on the device's matrix units.
// The shader has declared kLanes, and defined SUM as the type of a tile's sums.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(constant_id = 12) const uint kSubgroupSize = 32;  // kFirstTileConstant
layout(constant_id = 13) const uint kM = 16;
layout(constant_id = 14) const uint kN = 16;
layout(constant_id = 15) const uint kK = 16;

const uint kSubgroups = kLanes / kSubgroupSize;
const uint kOwnElements = kM * kN / kSubgroupSize;

#define LEFT_TILE(type) coopmat<type, gl_ScopeSubgroup, kM, kK, gl_MatrixUseA>
#define RIGHT_TILE(type) coopmat<type, gl_ScopeSubgroup, kK, kN, gl_MatrixUseB>
#define RESULT_TILE(type) coopmat<type, gl_ScopeSubgroup, kM, kN, gl_MatrixUseAccumulator>
#define SUMS RESULT_TILE(SUM)
#define BY_ROW gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMN gl_CooperativeMatrixLayoutColumnMajor

// Which of a tile's sums a lane holds is up to the driver. With a stride of 0, each lane still gets the number that
// belongs to the row, or to the column, of each of its sums.
#define LOAD_FOR_ROWS(tile, array, first) coopMatLoad(tile, array, first, 0, BY_COLUMN)
#define LOAD_FOR_COLUMNS(tile, array, first) coopMatLoad(tile, array, first, 0, BY_ROW)

shared SUM counting[kM + kN];

// The whole workgroup calls this before places_in_tile().
void prepare_tiles() {
  if (LANE < kM + kN) counting[LANE] = SUM(LANE);
  barrier();
}

// The row and the column of each of the lane's sums.
void places_in_tile(out SUMS rows, out SUMS columns) {
  LOAD_FOR_ROWS(rows, counting, 0);
  LOAD_FOR_COLUMNS(columns, counting, 0);
}
