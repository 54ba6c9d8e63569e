// Finds the batch-size switch of CPU attention: the number of queries from which it is faster to widen (dequantize) a
// KV page once into scratch memory than to let each query read the page as it is stored.
//
//   [SAMOVAR_ISA=NAME] build/bench_batch_size_switch
//
// Prints the time of the QK and PV products on widened pages, divided by the time on stored pages. Below 1 is a gain.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <random>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "base/memory.h"

namespace samovar {
namespace {

constexpr size_t kPages = 64;
constexpr size_t kRounds = 25;
constexpr std::array<size_t, 9> kQueryCounts{1, 3, 6, 8, 12, 18, 24, 36, 48};

// One head's keys and values in a context of 4,096 tokens, with the scratch to read them.
class Head {
 public:
  Head(CacheType type, size_t size)
      : side_{size, type},
        kernels_(chosen_kernels().for_cache(type)),
        pages_(2 * kPages * kernels_.head_page_bytes(size)),
        prepared_(kMaxQueries * query_stride(size) * sizeof(float)),
        scores_(kMaxQueries * kScoreStride * sizeof(float)),
        partials_(kMaxQueries * partial_bytes(size)),
        widened_(widened_bytes(size)) {
    for (size_t i = 0; i < 2 * kPages; ++i) page_list_.push_back(pages_.at(i * kernels_.head_page_bytes(size)));
    for (size_t slot = 0; slot < kPages * kPageTokens; ++slot) {
      const size_t page = slot / kPageTokens;
      kernels_.write_key(random_row(), side_, page_list_[page], slot % kPageTokens);
      kernels_.write_value(random_row(), side_, page_list_[kPages + page], slot % kPageTokens);
    }
    for (size_t i = 0; i < kMaxQueries; ++i) {
      kernels_.prepare_query(random_row(), side_, prepared_.at<float>(0) + i * query_stride(size));
    }
    ranges_.fill({0, kSegmentSlots});
  }

  size_t widen_from() const { return kernels_.widen_from; }

  // The softmax is skipped and the raw scores serve as its weights, since the switch does not change its cost.
  double seconds_to_read(size_t query_count, bool widen) const {
    const auto start = std::chrono::steady_clock::now();
    for (size_t page = 0; page < kPages; page += kSegmentPages) {
      std::byte* scratch = widen ? widened_.at(0) : nullptr;
      const auto read = [&](size_t first, size_t next) -> SegmentRead {
        return {&page_list_[first], side_.size, ranges_[0], ranges_.data(), query_count, scratch, &page_list_[next]};
      };
      kernels_.score_keys(read(page, kPages + page), prepared_.at<float>(0), scores_.at<float>(0));
      kernels_.sum_values(read(kPages + page, page + kSegmentPages), scores_.at<float>(0), partials_.at(0));
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  const float* random_row() {
    row_.resize(side_.size);
    std::ranges::generate(row_, [this] { return std::normal_distribution<float>()(random_); });
    return row_.data();
  }

  KvCacheSide side_;
  KvCacheKernels kernels_;
  Region pages_;
  Region prepared_;
  Region scores_;
  Region partials_;
  Region widened_;
  std::vector<std::byte*> page_list_;  // the keys of all pages, and then their values
  std::array<SlotRange, kMaxQueries> ranges_;
  std::vector<float> row_;
  std::mt19937 random_;
};

void print_row(CacheType type, size_t head_size) {
  const Head head(type, head_size);
  fmt::print("{:8} {:4}", name_of(type), head_size);
  for (const size_t count : kQueryCounts) {
    double stored = 1;
    double widened = 1;
    for (size_t round = 0; round < kRounds; ++round) {
      stored = std::min(stored, head.seconds_to_read(count, false));
      widened = std::min(widened, head.seconds_to_read(count, true));
    }
    fmt::print(" {:5.2f}", widened / stored);
  }
  fmt::print("  {}\n", head.widen_from() == kNeverWiden ? "never" : fmt::to_string(head.widen_from()));
}

}  // namespace
}  // namespace samovar

int main() {
  try {
    fmt::print("{:8} head {:5}  widens from\n", samovar::chosen_kernels().name, fmt::join(samovar::kQueryCounts, " "));
    for (const samovar::CacheType type : samovar::kCacheTypes) {
      if (type == samovar::CacheType::f16) continue;  // its pages are read as they are
      for (const size_t head_size : {64, 128, 256}) samovar::print_row(type, head_size);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
