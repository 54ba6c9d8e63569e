// One run of a case of the self-check: it makes the case's back ends, and collects its comparisons.
#pragma once

#include "backends/check/self_check.h"
#include "backends/gpu/gpu_backend.h"

namespace samovar::check {

// What results are compared with, and how a failure is put: "its results for q4_k weights differ from the CPU's".
struct Comparison {
  std::string_view name;
  std::string_view fault;
};

constexpr Comparison kWithCpu{"with the CPU", "differ from the CPU's"};
constexpr Comparison kAcrossBatches{"one row with many", "depend on the batch"};
constexpr Comparison kWhenCut{"cut with whole", "change when the work is cut into parts"};
constexpr Comparison kAfterImport{"imported with kept", "change when pages leave the device and return"};
constexpr Comparison kWithNans{"with a NaN", "lose or spread a NaN"};
constexpr Comparison kWithWholeRows{"with whole rows", "are not the largest of their rows"};
constexpr Comparison kWithoutCoopmat{"tiles with none", "change with cooperative matrices"};

// The limit for sums of floats: a few dozen roundings of 2^-24 each, with room for a device's own exp() and log().
constexpr double kFloatLimit = 1e-5;

// The device has no kernel for an op of the case. Placement keeps such ops of a model on the CPU.
class Unsupported : public Error {
 public:
  using Error::Error;
};

// A comparison has failed, which ends the case. The message is its Comparison::fault.
class Mismatch : public Error {
 public:
  using Error::Error;
};

class Trial {
 public:
  explicit Trial(GpuOptions options) : options_(std::move(options)) {}

  const GpuOptions& options() const { return options_; }
  // Options with which every launch and every matrix is cut, as happens to those of a large model.
  GpuOptions cutting_options() const;

  // These throw Unsupported.
  std::unique_ptr<Backend> on_device(const Plan& plan, const BackendLimits& limits) const;
  static std::unique_ptr<Backend> on_device(const Plan& plan, const BackendLimits& limits, const GpuOptions& options);

  // These throw Mismatch.
  void expect_close(std::span<const float> values, std::span<const float> on_cpu, double limit);
  void expect_same_bits(const Comparison& comparison, std::span<const float> left, std::span<const float> right);
  void expect_nans(std::span<const float> values);

  // For each kind of comparison, the one that came closest to its limit.
  const std::vector<Measurement>& measurements() const { return measurements_; }

 private:
  void note(const Comparison& comparison, double error, double limit);

  GpuOptions options_;
  std::vector<Measurement> measurements_;
};

}  // namespace samovar::check
