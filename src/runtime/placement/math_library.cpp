#include "runtime/placement/math_library.h"

#include <cmath>
#include <vector>

#include "base/sha256.h"

namespace samovar {
namespace {

// Many probes are needed, because two good implementations differ only in the last bit of a few results.
constexpr int kProbeCount = 8192;

std::string hash_of_probes() {
  std::vector<double> results;
  for (int i = 1; i <= kProbeCount; ++i) {
    const volatile double fraction = i / (kProbeCount + 1.0);  // volatile prevents constant folding
    const double angle = 1e5 * fraction * fraction;
    const auto score = static_cast<float>(40 * fraction - 20);
    results.insert(results.end(),
                   {std::sin(angle), std::cos(angle), std::pow(1e6, -fraction), std::log(angle), std::log1p(fraction),
                    std::exp(score), std::exp2(score), std::log1p(std::exp(score))});
  }
  return sha256_of({reinterpret_cast<const char*>(results.data()), results.size() * sizeof(double)}).substr(0, 16);
}

}  // namespace

const std::string& math_library_hash() {
  static const std::string kHash = hash_of_probes();
  return kHash;
}

}  // namespace samovar
