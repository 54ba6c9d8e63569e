#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <functional>
#include <string_view>
#include <thread>

#include "base/transient_error.h"

namespace samovar {
namespace {

constexpr size_t kSampleCount = 16;
constexpr size_t kSampleBytes = 512;
constexpr std::chrono::seconds kLongestWritersPause{10};
constexpr std::chrono::milliseconds kUsualWritersPause{200};

[[noreturn]] void fail_to_map(std::string_view step, const std::filesystem::path& path, int cause) {
  const std::string message = fmt::format("Cannot {} {}: {}.", step, path.string(), std::strerror(cause));
  if (cause == ENOMEM || cause == EMFILE || cause == ENFILE) throw TransientError(message);
  throw Error(message);
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  // O_NONBLOCK, or opening a pipe by mistake would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail_to_map("open", path, errno);
  struct stat status {};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  stamp_ = stamp_of(descriptor);
  const size_t size = stamp_.size;
  void* start = regular && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int cause = errno;
  if (!regular || start == MAP_FAILED) close(descriptor);
  if (!regular) fail("{} is not a regular file.", path.string());
  if (start == MAP_FAILED) fail_to_map("map", path, cause);
  bytes_ = {static_cast<const std::byte*>(start), size};
  descriptor_ = descriptor;
  samples_hash_ = hash_of_samples();
  harmless_change_at_ = stamp_.changed_at;
  if (size > 0) guard_.emplace(bytes_);
}

MappedFile::~MappedFile() {
  guard_.reset();
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
  close(descriptor_);
}

// Read past the mapping, which would keep the pages around each sample resident.
size_t MappedFile::hash_of_samples() const {
  std::array<char, kSampleCount * kSampleBytes> samples{};
  for (size_t i = 0; i < kSampleCount; ++i) {
    const auto offset = static_cast<off_t>(bytes_.size() * (2 * i + 1) / (2 * kSampleCount));
    if (pread(descriptor_, &samples[i * kSampleBytes], kSampleBytes, offset) < 0) break;
  }
  return std::hash<std::string_view>()({samples.data(), samples.size()});
}

// The system stamps a file before it changes the bytes, so a reader that has seen new bytes sees the new stamp.
bool MappedFile::is_overwritten() const {
  const FileStamp now = stamp_of(descriptor_);
  if (has_lost_bytes() || now.size != stamp_.size || now.written_at != stamp_.written_at) is_overwritten_ = true;
  // `cp -p` may have put the old time back. Only the content tells that from a new name or owner.
  if (!is_overwritten_ && now.changed_at != harmless_change_at_.load()) {
    if (hash_of_samples() != samples_hash_) is_overwritten_ = true;
    harmless_change_at_ = now.changed_at;
  }
  return is_overwritten_;
}

bool MappedFile::is_being_written() const {
  const auto age = std::chrono::system_clock::now().time_since_epoch() - stamp_.changed_at;
  if (std::chrono::abs(age) < kLongestWritersPause) {
    const std::optional<bool> has_writer = is_open_for_writing(descriptor_);
    if (has_writer == true) return true;
    if (!has_writer && age < kUsualWritersPause) std::this_thread::sleep_for(kUsualWritersPause);
  }
  return is_overwritten();
}

void MappedFile::release(std::span<const std::byte> part) const {
  const std::less<> before;
  if (part.empty() || bytes_.empty()) return;
  if (before(part.data(), bytes_.data()) || before(&bytes_.back(), &part.back())) return;
  const size_t slack = static_cast<size_t>(part.data() - bytes_.data()) % static_cast<size_t>(getpagesize());
  madvise(const_cast<std::byte*>(part.data()) - slack, part.size() + slack, MADV_DONTNEED);
}

}  // namespace samovar
