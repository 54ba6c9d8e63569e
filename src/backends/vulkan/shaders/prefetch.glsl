// Lets a GEMM load a unit of weights long before it unpacks it, so that it can multiply while the loads are in flight.
//
// Each type's unpacking knows what it must load, so it runs twice. The first run records what it loads, and its result
// is dropped. The second run gets the recorded numbers in place of its loads. No load may depend on another, or be
// under a condition that is not constant. The compiler then resolves all the indices here, and keeps only the loads of
// the first run and the arithmetic of the second.

const uint kMaxUnitLoads = 10;  // Q3_K's nine, and a scale

uvec4 recorded[kMaxPrefetchedUnits * kMaxUnitLoads];
uint next_record;
bool replays;

uvec4 row_quad(uint index) {
  if (!replays) recorded[next_record] = load_quad(index);
  return recorded[next_record++];
}

uint row_word(uint first_quad, uint index) {
  if (!replays) recorded[next_record].x = matrix_row.at[within_row(first_quad + index / 4)][0][index % 4];
  return recorded[next_record++].x;
}

// `place` is a constant below kMaxPrefetchedUnits, which tells apart the units that a lane holds at once.
void prefetch_unit(uint place, uint unit) {
  replays = false;
  next_record = place * kMaxUnitLoads;
  read_unit(unit);
}

Weights prefetched_unit(uint place, uint unit) {
  replays = true;
  next_record = place * kMaxUnitLoads;
  return read_unit(unit);
}
