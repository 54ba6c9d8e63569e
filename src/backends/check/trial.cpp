#include "backends/check/trial.h"

#include <algorithm>
#include <bit>

#include "backends/check/comparison.h"

namespace samovar::check {
namespace {

double share_of(size_t some, size_t all) { return all == 0 ? 1 : static_cast<double>(some) / static_cast<double>(all); }

}  // namespace

GpuOptions Trial::cutting_options() const {
  GpuOptions cutting = options_;
  cutting.submission_work = gpu::Work{1, 1};
  cutting.piece_bytes = 256 * kKiB;
  return cutting;
}

std::unique_ptr<Backend> Trial::on_device(const Plan& plan, const BackendLimits& limits) const {
  return on_device(plan, limits, options_);
}

std::unique_ptr<Backend> Trial::on_device(const Plan& plan, const BackendLimits& limits, const GpuOptions& options) {
  const std::map<size_t, std::string> unsupported = gpu_unsupported_ops(plan, limits, options);
  if (!unsupported.empty()) throw Unsupported(unsupported.begin()->second);
  return make_gpu_backend(plan, limits, options);
}

void Trial::expect_close(std::span<const float> values, std::span<const float> on_cpu, double limit) {
  note(kWithCpu, relative_error(values, on_cpu), limit);
}

void Trial::expect_same_bits(const Comparison& comparison, std::span<const float> left, std::span<const float> right) {
  const size_t count = std::max(left.size(), right.size());
  size_t same = 0;
  for (size_t i = 0; i < std::min(left.size(), right.size()); ++i)
    same += std::bit_cast<uint32_t>(left[i]) == std::bit_cast<uint32_t>(right[i]) ? 1 : 0;
  note(comparison, share_of(count - same, count), 0);
}

void Trial::expect_nans(std::span<const float> values) {
  const size_t numbers = std::ranges::count_if(values, [](float value) { return !std::isnan(value); });
  note(kWithNans, share_of(numbers, values.size()), 0);
}

void Trial::note(const Comparison& comparison, double error, double limit) {
  const auto known = std::ranges::find(measurements_, comparison.name, &Measurement::comparison);
  if (known == measurements_.end()) {
    measurements_.push_back({comparison.name, error, limit});
  } else if (error - limit > known->error - known->limit) {
    *known = {comparison.name, error, limit};
  }
  if (error > limit) throw Mismatch(std::string(comparison.fault));
}

}  // namespace samovar::check
