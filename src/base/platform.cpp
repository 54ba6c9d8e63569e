#include "base/platform.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "base/sizes.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

namespace samovar {
namespace {

namespace fs = std::filesystem;

// The numbers that a file starts with. "max" and a missing file give none.
std::vector<double> numbers_in(const fs::path& path) {
  std::ifstream file(path);
  std::vector<double> numbers;
  for (double number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

// The number after `name` in a file of "name number" lines.
std::optional<double> field_in(const fs::path& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string key;
    if (double number = 0; fields >> key >> number && key == name) return number;
  }
  return std::nullopt;
}

template <class T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

struct MemoryFiles {
  const char* limit;
  const char* usage;
  std::string_view statistics_prefix;
};

void read_memory_limit(const fs::path& group, const MemoryFiles& files, CgroupLimits& limits) {
  const auto limit = numbers_in(group / files.limit);
  const auto usage = numbers_in(group / files.usage);
  if (limit.empty() || usage.empty()) return;
  double left = limit[0] - usage[0];
  for (const char* list : {"active_file", "inactive_file"}) {
    left += field_in(group / "memory.stat", std::string(files.statistics_prefix) + list).value_or(0);
  }
  tighten(limits.memory_left, static_cast<uint64_t>(std::clamp(left, 0.0, 0x1p63)));
}

void read_group(const fs::path& group, CgroupLimits& limits) {
  read_memory_limit(group, {"memory.max", "memory.current", ""}, limits);
  read_memory_limit(group, {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}, limits);
  std::vector<double> quota;  // the quota and then its period, in microseconds
  for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    for (const double number : numbers_in(group / name)) quota.push_back(number);
  }
  if (quota.size() == 2 && quota[0] > 0 && quota[1] > 0) tighten(limits.cores, quota[0] / quota[1]);
}

}  // namespace

CgroupLimits read_cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream membership(root / "proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {  // "id:controllers:/path"
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    fs::path group = root / "sys/fs/cgroup" / line.substr(first + 1, second - first - 1);
    read_group(group, limits);
    for (const fs::path& step : fs::path(line.substr(second + 1)).relative_path()) read_group(group /= step, limits);
  }
  return limits;
}

uint64_t available_memory() {
  const auto kibibytes = field_in("/proc/meminfo", "MemAvailable:");
  // Without /proc, POSIX gives only the total, so leave a quarter to the system and other programs.
  const uint64_t total = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<uint64_t>(getpagesize());
  const uint64_t free = kibibytes ? static_cast<uint64_t>(*kibibytes) * kKiB : total / 4 * 3;
  return std::min(free, read_cgroup_limits().memory_left.value_or(free));
}

uint64_t resident_memory() {
  const auto kibibytes = field_in("/proc/self/status", "VmRSS:");
  return kibibytes ? static_cast<uint64_t>(*kibibytes) * kKiB : peak_resident_memory();
}

uint64_t peak_resident_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return static_cast<uint64_t>(usage.ru_maxrss);
#else
  return static_cast<uint64_t>(usage.ru_maxrss) * kKiB;
#endif
}

bool may_have_gpu() {
#if defined(__linux__)
  std::error_code ignored;
  for (const fs::directory_entry& node : fs::directory_iterator("/dev/dri", ignored)) {
    if (node.path().filename().string().starts_with("renderD")) return true;
  }
  return fs::exists("/dev/nvidiactl", ignored) || fs::exists("/dev/dxg", ignored) || fs::exists("/dev/mali0", ignored);
#else
  return true;
#endif
}

void prefer_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] size_t size) {
#ifdef MADV_HUGEPAGE
  madvise(start, size, MADV_HUGEPAGE);
#endif
}

#if defined(__x86_64__)
// Uses CPUID directly, because not every compiler's __builtin_cpu_supports knows AVX-VNNI.
bool has_avx_vnni() {
  unsigned features = 0;
  unsigned other = 0;
  return __get_cpuid_count(7, 1, &features, &other, &other, &other) != 0 && (features >> 4 & 1U) != 0;
}
#elif defined(__APPLE__)
ArmFeatures arm_features() {
  const auto has = [](const char* name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
  };
  return {has("hw.optional.arm.FEAT_DotProd"), has("hw.optional.arm.FEAT_I8MM")};
}
#elif defined(__aarch64__) && defined(__linux__)
ArmFeatures arm_features() {
  return {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
}
#else
ArmFeatures arm_features() { return {}; }
#endif

void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace samovar
