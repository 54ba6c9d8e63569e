// The fast Walsh-Hadamard transform, which rotates a head before it is quantized for an integer KV cache. It spreads
// outliers over all dimensions, preserves dot products, and is its own inverse.

shared float head[kMaxHeadSize];

// Transforms `head` in place, in blocks of the largest power of two that divides `size`. The whole workgroup must call
// this, after writing `head`.
void rotate_head(uint size) {
  const uint block = size & -size;
  for (uint distance = 1; distance < block; distance *= 2) {
    const float factor = distance == 1 ? inversesqrt(block) : 1;
    barrier();
    for (uint pair = LANE; pair < size / 2; pair += gl_WorkGroupSize.x) {
      const uint first = 2 * pair - (pair & distance - 1);
      const vec2 both = vec2(head[first], head[first + distance]) * factor;
      head[first] = both.x + both.y;
      head[first + distance] = both.x - both.y;
    }
  }
  barrier();
}
