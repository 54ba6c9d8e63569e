// Binds threads to CPUs, and memory to NUMA nodes. Only Linux can; elsewhere every request is refused.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace samovar {

// Keeps the calling thread on some CPUs while it exists. It allocates nothing, and does nothing without CPUs.
class ThreadBinding {
 public:
  explicit ThreadBinding(std::span<const unsigned> cpus);
  ~ThreadBinding();
  ThreadBinding(const ThreadBinding&) = delete;
  ThreadBinding& operator=(const ThreadBinding&) = delete;

  bool holds() const { return holds_; }

 private:
  std::array<uint64_t, 128> earlier_cpus_{};  // a bit for each CPU
  bool holds_ = false;
};

// The memory's pages that are first written from now on go to these nodes in turn, or elsewhere once a node is full.
// The memory must start at a page. Returns false if the system refuses.
bool send_new_pages_to(std::span<const unsigned> nodes, std::span<std::byte> memory);

// Those pages are small ones. Huge pages that the memory already has stay.
void avoid_huge_pages(std::span<std::byte> memory);

// Whether the calling thread has inherited a policy for its memory, as from numactl.
bool has_memory_policy();

}  // namespace samovar
