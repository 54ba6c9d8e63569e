#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>

#include "base/error.h"
#include "base/sizes.h"
#include "base/utf8.h"
#include "text/tokenizer/oniguruma.h"
#include "text/tokenizer/unicode_compat.h"

namespace samovar {
namespace {

constexpr size_t kLongestPattern = 16 * kKiB;
constexpr size_t kLargestStack = 256 * kMiB;  // address space for the JIT stack; only the used part is committed

// PCRE2's match limit. Published patterns take a few steps for each byte; the limit stops catastrophic backtracking.
constexpr size_t kMinStepLimit = 1'000'000;
constexpr size_t kStepsPerByte = 64;

std::string message_of(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// Returns a copy of `text` for PCRE2 to search, or an empty string if `text` can be searched as it is. Invalid UTF-8 is
// replaced by control characters, so that PCRE2 can skip its validity check on every call. Characters newer than
// Unicode 14 are replaced by older ones. Every byte offset stays the same.
std::string searchable_copy(std::string_view text) {
  constexpr char kSubstitute = '\x1A';
  std::string copy;
  for (size_t at = 0; at < text.size();) {
    if (static_cast<unsigned char>(text[at]) < 0x80) {
      ++at;
      continue;
    }
    const Utf8Character character = first_character(text.substr(at));
    std::string replacement;
    if (character.state != Utf8Character::State::whole) {
      replacement.assign(character.size, kSubstitute);
    } else if (const auto older = unicode14_substitute(character.code)) {
      append_utf8(replacement, *older);
    }
    if (!replacement.empty()) {
      if (copy.empty()) copy = text;
      std::ranges::copy(replacement, &copy[at]);
    }
    at += character.size;
  }
  return copy;
}

// PCRE2's match data and match context. Each thread has its own.
class Searcher {
 public:
  Searcher() {
    if (!data_ || !context_) throw std::bad_alloc();
  }

  std::optional<ByteRange> find(const pcre2_code* code, std::string_view text, size_t from) {
    const size_t steps = std::min<size_t>(kMinStepLimit + kStepsPerByte * text.size(), UINT32_MAX);
    pcre2_set_match_limit(context_.get(), steps);
    const auto match = [&] {
      return pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from, PCRE2_NO_UTF_CHECK,
                         data_.get(), context_.get());
    };
    int result = match();
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) {
      // A repeated group uses JIT stack for each repetition, and the default is 32 KiB. Retry with a larger stack.
      pcre2_jit_stack* stack = pcre2_jit_stack_create(kMiB, kLargestStack, nullptr);
      pcre2_jit_stack_assign(context_.get(), nullptr, stack);
      result = match();
      pcre2_jit_stack_assign(context_.get(), nullptr, nullptr);
      pcre2_jit_stack_free(stack);
    }
    if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (result < 0) {
      fail("The tokenizer's pattern cannot split this text ({}). Break up its longest run of like characters.",
           message_of(result));
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data_.get());
    return ByteRange{bounds[0], bounds[1]};
  }

 private:
  template <class T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  Owned<pcre2_match_data> data_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

Pattern Pattern::regex(std::string_view oniguruma) {
  if (oniguruma.size() > kLongestPattern) fail("it is longer than {}", format_bytes(kLongestPattern));
  const std::string source = "(*LF)" + oniguruma_to_pcre2(oniguruma);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                   PCRE2_UTF | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr);
  if (code == nullptr) fail("{}", message_of(error));
  // Failure is harmless: where the system forbids JIT compilation, PCRE2's interpreter finds the same matches.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  Pattern pattern;
  pattern.code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  return pattern;
}

Pattern Pattern::literal(std::string_view text) {
  if (text.empty()) fail("it is empty");
  Pattern pattern;
  pattern.literal_ = text;
  return pattern;
}

void Pattern::for_each_match(std::string_view text, const std::function<void(ByteRange)>& report) const {
  if (text.empty()) return;
  if (!code_) {
    for (size_t at = text.find(literal_); at != text.npos; at = text.find(literal_, at + literal_.size())) {
      report({at, at + literal_.size()});
    }
    return;
  }
  const std::string copy = searchable_copy(text);
  if (!copy.empty()) text = copy;
  thread_local Searcher searcher;
  size_t previous_end = text.npos;
  for (size_t from = 0; const auto match = searcher.find(code_.get(), text, from);) {
    // An empty match right at the end of the previous match is not reported.
    if (match->end != previous_end) report(*match);
    if (match->end == text.size()) return;
    from = previous_end = match->end;
    if (match->begin == match->end) from += first_character(text.substr(from)).size;
  }
}

}  // namespace samovar
