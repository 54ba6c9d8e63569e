// Loads a workspace's weights from the checkpoint: packs the matrices into panels, and converts small weights to f32.
#pragma once

#include <functional>
#include <span>

#include "backends/cpu/workspace.h"
#include "base/thread_team.h"

namespace samovar::cpu {

// Calls `copied` with each tensor's bytes as it goes. The caller can release them, so the model is never in memory
// twice.
void load_weights(const Workspace& workspace, ThreadTeam& team,
                  const std::function<void(std::span<const std::byte>)>& copied);

}  // namespace samovar::cpu
