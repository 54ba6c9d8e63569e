// Cooperative matrices (VK_KHR_cooperative_matrix): a subgroup multiplies an M x K matrix by a K x N matrix on the
// device's tensor cores. As in CUDA's WMMA, one such small matrix is called a fragment here. The including shader must
// declare kLanes, and define SUM as the type of the accumulators.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(constant_id = 12) const uint kSubgroupSize = 32;  // kFirstCoopmatConstant
layout(constant_id = 13) const uint kM = 16;
layout(constant_id = 14) const uint kN = 16;
layout(constant_id = 15) const uint kK = 16;

const uint kSubgroups = kLanes / kSubgroupSize;
const uint kLaneElements = kM * kN / kSubgroupSize;  // accumulators of a fragment that each lane holds

#define A_FRAGMENT(type) coopmat<type, gl_ScopeSubgroup, kM, kK, gl_MatrixUseA>
#define B_FRAGMENT(type) coopmat<type, gl_ScopeSubgroup, kK, kN, gl_MatrixUseB>
#define C_FRAGMENT(type) coopmat<type, gl_ScopeSubgroup, kM, kN, gl_MatrixUseAccumulator>
#define SUMS C_FRAGMENT(SUM)
#define BY_ROW gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMN gl_CooperativeMatrixLayoutColumnMajor

// Which of a fragment's elements a lane holds is up to the driver. A load with a stride of 0 broadcasts a vector along
// the rows or the columns, so each element gets the number for its row, or for its column, whatever the layout.
#define LOAD_FOR_ROWS(fragment, array, first) coopMatLoad(fragment, array, first, 0, BY_COLUMN)
#define LOAD_FOR_COLUMNS(fragment, array, first) coopMatLoad(fragment, array, first, 0, BY_ROW)

shared SUM iota[kM + kN];

// The whole workgroup must call this before element_coordinates().
void prepare_coopmat() {
  if (LANE < kM + kN) iota[LANE] = SUM(LANE);
  barrier();
}

// The row and the column of each element that the lane holds.
void element_coordinates(out SUMS rows, out SUMS columns) {
  LOAD_FOR_ROWS(rows, iota, 0);
  LOAD_FOR_COLUMNS(columns, iota, 0);
}
