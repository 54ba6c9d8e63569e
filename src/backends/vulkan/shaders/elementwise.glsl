// For elementwise shaders, whose grid is [row][range of kRange values].
#include "epilogue.glsl"

uint range_begin() { return gl_WorkGroupID.x * kRange; }
uint range_end(Epilogue epilogue) { return min(range_begin() + kRange, epilogue.width); }
uint own_index(Epilogue epilogue, uint i) { return index_in(range_begin(), range_end(epilogue), i); }

void finish_range(Epilogue epilogue) { run_epilogue(epilogue, range_begin(), range_end(epilogue)); }
