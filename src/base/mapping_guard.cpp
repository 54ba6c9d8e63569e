#include "base/mapping_guard.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <mutex>

namespace samovar {

// A node in the list of guarded mappings. The signal handler may walk the list at any moment and cannot lock, so nodes
// are reused and never freed.
struct GuardedRange {
  GuardedRange* next = nullptr;
  std::atomic<const std::byte*> start = nullptr;  // null while the node is unused
  std::atomic<size_t> size = 0;
  std::atomic<bool> has_faulted = false;
};

namespace {

std::atomic<GuardedRange*> guarded_ranges = nullptr;
struct sigaction earlier_bus_action;

std::mutex guards_mutex;  // held for every change to this file's globals
size_t guard_count = 0;
bool handles_bus_errors = false;

// Maps zero pages over the whole guarded mapping that contains `address`. Returns false if there is none.
bool replace_by_zeros(const void* address) {
  for (GuardedRange* range = guarded_ranges; range != nullptr; range = range->next) {
    const std::byte* start = range->start;
    const size_t size = range->size;
    const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    if (start == nullptr || offset >= size || range->start != start) continue;
    range->has_faulted = true;
    constexpr int kInPlace = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS;
    return mmap(const_cast<std::byte*>(start), size, PROT_READ, kInPlace, -1, 0) != MAP_FAILED;
  }
  return false;
}

void forward_signal(int signal, siginfo_t* info, void* context) {
  const struct sigaction& earlier = earlier_bus_action;
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
    sigaction(signal, &earlier, nullptr);
    std::raise(signal);
  } else if ((earlier.sa_flags & SA_SIGINFO) != 0) {
    earlier.sa_sigaction(signal, info, context);
  } else {
    earlier.sa_handler(signal);
  }
}

void handle_bus_error(int signal, siginfo_t* info, void* context) {
  const int earlier_errno = errno;
  const bool is_fault = info->si_code > 0;  // as opposed to a signal sent with kill(), which has no address
  if (!is_fault || !replace_by_zeros(info->si_addr)) forward_signal(signal, info, context);
  errno = earlier_errno;
}

void install_bus_handler() {
  struct sigaction action {};
  action.sa_sigaction = handle_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;  // some runtimes, such as Go's, require SA_ONSTACK
  handles_bus_errors = sigaction(SIGBUS, &action, &earlier_bus_action) == 0;
}

// If the program has installed another handler since, that one may chain to ours, so ours must stay.
void remove_bus_handler() {
  struct sigaction current {};
  if (sigaction(SIGBUS, nullptr, &current) != 0 || current.sa_sigaction != handle_bus_error) return;
  sigaction(SIGBUS, &earlier_bus_action, nullptr);
  handles_bus_errors = false;
}

GuardedRange* unused_range() {
  for (GuardedRange* range = guarded_ranges; range != nullptr; range = range->next) {
    if (range->start == nullptr) return range;
  }
  return guarded_ranges = new GuardedRange{.next = guarded_ranges};
}

}  // namespace

MappingGuard::MappingGuard(std::span<const std::byte> mapping) {
  const std::lock_guard lock(guards_mutex);
  range_ = unused_range();
  range_->has_faulted = false;
  range_->size = mapping.size();
  range_->start = mapping.data();
  ++guard_count;
  if (!handles_bus_errors) install_bus_handler();
}

MappingGuard::~MappingGuard() {
  const std::lock_guard lock(guards_mutex);
  range_->start = nullptr;
  if (--guard_count == 0) remove_bus_handler();
}

bool MappingGuard::has_faulted() const { return range_->has_faulted; }

}  // namespace samovar
