// Orders a step's launches into rounds, and cuts the rounds into submissions.
#pragma once

#include <vector>

#include "backends/gpu/program.h"

namespace samovar::gpu {

// The kernels of a round run concurrently, with no barrier between them.
using Rounds = std::vector<Launches>;

// Each launch joins the earliest round that follows all earlier writes to its buffers, and all earlier reads of those
// that it writes.
Rounds schedule_rounds(const Program& program, const std::vector<Stage>& stages, const StepShape& shape);

// Drivers reset a device that spends two seconds on one submission. This much work should take about one second on a
// slow device of the kind.
Work max_submission_work(const DeviceInfo& device);

// Returns the rounds of each submission. A launch that alone is too much work is cut into parts.
std::vector<Rounds> cut_into_submissions(const Rounds& rounds, const Work& max_work);

}  // namespace samovar::gpu
