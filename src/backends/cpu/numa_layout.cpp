#include "backends/cpu/numa_layout.h"

#include <unistd.h>

#include <algorithm>

#include "backends/cpu/panels.h"
#include "base/log.h"
#include "base/sizes.h"

namespace samovar::cpu {
namespace {

// Adds the panels of one stage. As in MatmulRunner, its tasks are the panels of its matmuls, in order.
void add_stage(const Workspace& workspace, const MatmulStage& stage, const ThreadPlacement& placement,
               std::span<const TaskShare> shares, std::vector<WeightRange>& ranges) {
  size_t task_count = 0;
  for (const Matmul& matmul : stage.matmuls) task_count += matmul.panel_count;
  size_t first_task = 0;
  for (const Matmul& matmul : stage.matmuls) {
    const PackedMatrix& matrix = matmul.main.matrix;  // a multiplier's panels lie within its stride
    const size_t strip_count = PanelLayout(workspace.plan[matrix.weight], workspace.kernels).strip_count();
    const auto offset_of = [&](size_t strip, size_t task) {
      const size_t panel = std::clamp(task, first_task, first_task + matmul.panel_count) - first_task;
      return matrix.offset + strip * matrix.strip_stride + panel * matrix.panel_stride;
    };
    for (size_t strip = 0; strip < strip_count; ++strip) {
      for (size_t member = 0; member < shares.size(); ++member) {
        ranges.push_back({offset_of(strip, shares[member].first_task(task_count)),
                          offset_of(strip, shares[member].end_task(task_count)), placement.members[member].node});
      }
    }
    first_task += matmul.panel_count;
  }
}

// Writes to the pages of `page_size` that start in the node's ranges and have `least` bytes there. That commits them.
void commit_pages(const Region& weights, std::span<const WeightRange> ranges, std::optional<unsigned> node,
                  size_t page_size, size_t least, ThreadTeam& team) {
  team.for_each(ranges.size(), [&](size_t /*member*/, size_t task) {
    const WeightRange& range = ranges[task];
    if (range.node != node) return;
    for (size_t page = round_up(range.begin, page_size); page + least <= range.end; page += page_size)
      *weights.at(page) = {};
  });
}

// A policy for each range would cut the region into more mappings than Linux allows. So the whole region's policy
// changes from node to node, and the pages are committed meanwhile. A huge page that would span two nodes' ranges is
// left to small pages.
bool place_weights(const Workspace& workspace, ThreadTeam& team) {
  const std::vector<WeightRange> ranges = lay_out_weights(workspace, team.placement());
  const std::span<const unsigned> nodes = team.placement().memory_nodes;
  const std::span<std::byte> bytes = workspace.weights.bytes();
  const auto commit_on_each_node = [&](size_t page_size, size_t least) {
    return std::ranges::all_of(nodes, [&](const unsigned& node) {
      if (!send_new_pages_to({&node, 1}, bytes)) return false;
      commit_pages(workspace.weights, ranges, node, page_size, least, team);
      return true;
    });
  };
  if (!send_new_pages_to(nodes, bytes)) return false;
  commit_pages(workspace.weights, ranges, std::nullopt, kHugePage, kHugePage, team);
  if (!commit_on_each_node(kHugePage, kHugePage)) return false;
  avoid_huge_pages(bytes);
  return commit_on_each_node(static_cast<size_t>(getpagesize()), 1);
}

}  // namespace

std::vector<WeightRange> lay_out_weights(const Workspace& workspace, const ThreadPlacement& placement) {
  std::vector<TaskShare> shares(placement.members.size());
  share_tasks(placement.members, shares);
  std::vector<WeightRange> panels;
  for (const Stage& stage : workspace.program.stages) {
    const auto* matmuls = std::get_if<MatmulStage>(&stage);
    // The tasks of a stage with experts depend on the routing.
    const auto is_expert = [](const Matmul& matmul) { return matmul.expert.has_value(); };
    if (workspace.program.repacks && matmuls != nullptr && std::ranges::none_of(matmuls->matmuls, is_expert))
      add_stage(workspace, *matmuls, placement, shares, panels);
  }
  std::ranges::stable_sort(panels, {}, &WeightRange::begin);

  std::vector<WeightRange> ranges;
  const auto extend_to = [&](size_t end, std::optional<unsigned> node) {
    const size_t begin = ranges.empty() ? 0 : ranges.back().end;
    if (end <= begin) return;
    if (ranges.empty() || ranges.back().node != node) ranges.push_back({begin, end, node});
    ranges.back().end = end;
  };
  for (const WeightRange& range : panels) {
    extend_to(range.begin, std::nullopt);
    extend_to(range.end, range.node);
  }
  extend_to(workspace.program.weight_bytes, std::nullopt);
  return ranges;
}

void place_memory(const Workspace& workspace, ThreadTeam& team) {
  const std::span<const unsigned> nodes = team.placement().memory_nodes;
  if (nodes.empty()) return;
  bool is_placed = nodes.size() == 1 || place_weights(workspace, team);
  // A region with a policy is also left alone by the kernel's NUMA balancing.
  for (const Region* region : {&workspace.weights, &workspace.buffers, &workspace.inputs, &workspace.logits,
                               &workspace.pages.full, &workspace.pages.window, &workspace.pages.state})
    is_placed = send_new_pages_to(nodes, region->bytes()) && is_placed;
  if (is_placed) return;
  log_warning(
      "The system refuses to place memory on the threads' NUMA nodes, so steps may be slower. In a container, allow "
      "the system call mbind.");
}

}  // namespace samovar::cpu
