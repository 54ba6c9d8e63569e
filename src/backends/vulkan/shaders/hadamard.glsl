// The rotation that comes before a head is rounded to integers. It keeps dot products, and is its own inverse.

shared float head[kLongestHead];

// The whole workgroup calls this, once it has written `head`. Each block of the largest power of two that divides the
// size is rotated.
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
