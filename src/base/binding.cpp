// Platform-specific. These are plain system calls, since hwloc's own allocate, and need a loaded topology.
#include "base/binding.h"

#ifdef __linux__
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace samovar {

#ifdef __linux__
namespace {

constexpr size_t kMaskWordBits = 64;

template <size_t kWords>
std::array<uint64_t, kWords> mask_of(std::span<const unsigned> numbers) {
  std::array<uint64_t, kWords> mask{};
  for (const unsigned number : numbers) {
    if (number / kMaskWordBits < kWords) mask[number / kMaskWordBits] |= uint64_t{1} << number % kMaskWordBits;
  }
  return mask;
}

bool set_affinity(std::span<const uint64_t> mask) {
  return syscall(SYS_sched_setaffinity, 0, mask.size_bytes(), mask.data()) == 0;
}

}  // namespace

ThreadBinding::ThreadBinding(std::span<const unsigned> cpus) {
  if (cpus.empty() || syscall(SYS_sched_getaffinity, 0, sizeof earlier_cpus_, earlier_cpus_.data()) < 0) return;
  holds_ = set_affinity(mask_of<std::tuple_size_v<decltype(earlier_cpus_)>>(cpus));
}

ThreadBinding::~ThreadBinding() {
  if (holds_) set_affinity(earlier_cpus_);
}

bool send_new_pages_to(std::span<const unsigned> nodes, std::span<std::byte> memory) {
  const auto mask = mask_of<16>(nodes);
  const int64_t mode = nodes.size() == 1 ? MPOL_PREFERRED : MPOL_INTERLEAVE;
  return syscall(SYS_mbind, memory.data(), memory.size(), mode, mask.data(), mask.size() * kMaskWordBits, 0) == 0;
}

void avoid_huge_pages(std::span<std::byte> memory) { madvise(memory.data(), memory.size(), MADV_NOHUGEPAGE); }

bool has_memory_policy() {
  int mode = MPOL_DEFAULT;
  return syscall(SYS_get_mempolicy, &mode, nullptr, size_t{0}, nullptr, size_t{0}) == 0 && mode != MPOL_DEFAULT;
}
#else
ThreadBinding::ThreadBinding(std::span<const unsigned> /*cpus*/) {}
ThreadBinding::~ThreadBinding() = default;
bool send_new_pages_to(std::span<const unsigned> /*nodes*/, std::span<std::byte> /*memory*/) { return false; }
void avoid_huge_pages(std::span<std::byte> /*memory*/) {}
bool has_memory_policy() { return false; }
#endif

}  // namespace samovar
