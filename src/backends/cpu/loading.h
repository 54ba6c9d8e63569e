// Fills a workspace's weights from the checkpoint.
#pragma once

#include <functional>
#include <span>

#include "backends/cpu/workspace.h"
#include "base/thread_team.h"

namespace samovar::cpu {

// Calls `copied` with tensors' bytes as it goes, so that the model is never in memory twice.
void load_weights(const Workspace& workspace, ThreadTeam& team,
                  const std::function<void(std::span<const std::byte>)>& copied);

}  // namespace samovar::cpu
