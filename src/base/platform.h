// What the operating system knows about this process's share of the machine. Linux's own calls and files are used
// only here, in preemption.cpp and in file_stamp.cpp; other systems get the POSIX answer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace samovar {

// The physical cores that the process may run on, and no more than its cgroup's CPU quota.
size_t usable_core_count();

// `wanted`, or as many threads as can run at once if that is fewer. Here a core counts with all its hardware threads.
size_t usable_thread_count(size_t wanted);

// What can still be allocated without swapping or meeting a cgroup's limit.
uint64_t available_memory();

uint64_t resident_memory();
uint64_t peak_resident_memory();

void prefer_huge_pages(void* start, size_t size);

// False only if the kernel offers no GPU at all.
bool may_have_gpu();

struct ArmFeatures {
  bool dotprod = false;
  bool i8mm = false;
};

// Each exists on its own kind of CPU.
bool has_avx_vnni();
ArmFeatures arm_features();

// Tells the core that this is a waiting loop.
void relax_core();

struct CgroupLimits {
  std::optional<double> cores;
  std::optional<uint64_t> memory_left;  // page cache that can be dropped counts as left
};

// The tightest limits on the process's cgroup and its ancestors, version 1 or 2. `root` holds proc/ and sys/.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

}  // namespace samovar
