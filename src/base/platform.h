// What the operating system reports about the cores, memory and CPU features available to this process.
//
// Linux-specific calls and files are used only here and in binding.cpp, preemption.cpp, file_stamp.cpp and
// write_watch.cpp. Other systems get a POSIX fallback.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>

namespace samovar {

// The number of physical cores that the process may run on, capped by its cgroup's CPU quota. Very slow
// ones are left out; see default_thread_count().
size_t usable_core_count();

// The bytes that can still be allocated without swapping or reaching a cgroup's limit.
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

// The first is defined only on x86-64, and the second only on other CPUs.
bool has_avx_vnni();
ArmFeatures arm_features();

// Tells the CPU that this is a spin-wait loop (PAUSE or YIELD).
void cpu_relax();

struct CgroupLimits {
  std::optional<double> cores;
  std::optional<uint64_t> memory_left;  // includes page cache that the kernel can drop
};

// The tightest limits on the process's cgroup and its ancestors, version 1 or 2. `root` holds proc/ and sys/.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

}  // namespace samovar
