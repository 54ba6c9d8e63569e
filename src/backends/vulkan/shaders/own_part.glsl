// For the shaders whose grid is [row][range].
#include "emit.glsl"

uint own_begin() { return gl_WorkGroupID.x * kRange; }
uint own_end(Outlet outlet) { return min(own_begin() + kRange, outlet.width); }
uint own_index(Outlet outlet, uint i) { return index_in(own_begin(), own_end(outlet), i); }

void emit_own_part(Outlet outlet) { emit(outlet, own_begin(), own_end(outlet)); }
