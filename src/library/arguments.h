// Validates the arguments of C callers, and copies versioned structs across the ABI. A struct is versioned by its first
// field, `size`.
#pragma once

#include <samovar.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "base/transient_error.h"
#include "runtime/request_error.h"

namespace samovar::library {

// An error that becomes a particular samovar_status. Any other Error becomes SAMOVAR_FAILED.
class StatusError : public Error {
 public:
  StatusError(samovar_status code, const std::string& message) : Error(message), status(code) {}

  samovar_status status;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw StatusError(SAMOVAR_BAD_ARGUMENT, fmt::format(format, std::forward<Args>(args)...));
}

// Runs code whose errors are the caller's fault, such as the service's checks of a request. An Error becomes
// SAMOVAR_BAD_ARGUMENT, or SAMOVAR_TEXT_TOO_LONG. A transient error is not the caller's fault, and passes through.
template <class Check>
auto errors_as_bad_argument(const Check& check) {
  try {
    return check();
  } catch (const StatusError&) {
    throw;
  } catch (const PromptTooLong& error) {
    throw StatusError(SAMOVAR_TEXT_TOO_LONG, error.what());
  } catch (const TransientError&) {
    throw;
  } catch (const Error& error) {
    refuse("{}", error.what());
  }
}

template <class Value>
Value& required(Value* pointer, std::string_view name) {
  if (pointer == nullptr) refuse("'{}' is NULL.", name);
  return *pointer;
}

// Throws unless `text` is non-null and valid UTF-8.
std::string_view required_text(const char* text, std::string_view name);

// Each struct's size in the release that introduced it, which is the smallest valid `size`. These never change.
template <class Struct>
extern const size_t kFirstReleaseSize;
template <>
inline constexpr size_t kFirstReleaseSize<samovar_model_options> = offsetof(samovar_model_options, chat_template_file) +
                                                                   sizeof(char*);
template <>
inline constexpr size_t kFirstReleaseSize<samovar_model_info> = offsetof(samovar_model_info, embedding_size) +
                                                                sizeof(size_t);
template <>
inline constexpr size_t kFirstReleaseSize<samovar_sampling> = offsetof(samovar_sampling, frequency_penalty) +
                                                              sizeof(float);
template <>
inline constexpr size_t kFirstReleaseSize<samovar_reply_options> = offsetof(samovar_reply_options, cancellation) +
                                                                   sizeof(void*);
template <>
inline constexpr size_t kFirstReleaseSize<samovar_outcome> = offsetof(samovar_outcome, ending) + sizeof(int64_t);
template <>
inline constexpr size_t kFirstReleaseSize<samovar_request_options> = offsetof(samovar_request_options, cancellation) +
                                                                     sizeof(void*);

// Far larger than any real struct, so that an uninitialized `size` is refused before that many bytes are accessed.
constexpr size_t kMaxStructSize = 4096;

// Returns the struct's `size`. It may differ from sizeof, if the caller was built with an older or a newer header.
template <class Struct>
size_t checked_size_of(const Struct* given, std::string_view name) {
  const size_t size = required(given, name).size;
  if (size < kFirstReleaseSize<Struct> || size > kMaxStructSize)
    refuse("The size of '{}' is {}. Set it to the struct's sizeof.", name, size);
  return size;
}

// Copies the caller's struct. Fields that its header lacks keep their defaults, as do all if `given` is null. Fields
// that this library lacks must be zero.
template <class Struct>
Struct read_struct(const Struct* given, std::string_view name, Struct defaults = {}) {
  if (given == nullptr) return defaults;
  const std::span bytes(reinterpret_cast<const char*>(given), checked_size_of(given, name));
  const size_t known = std::min(bytes.size(), sizeof(Struct));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; }))
    refuse("'{}' sets a field that libsamovar {} does not have. Install a newer one.", name, samovar_version());
  std::memcpy(&defaults, given, known);
  return defaults;
}

// Copies `value` into the caller's struct. Fields that this library lacks become zero.
template <class Struct>
void write_struct(Struct value, Struct* target, std::string_view name) {
  value.size = checked_size_of(target, name);
  std::memset(target, 0, value.size);
  std::memcpy(target, &value, std::min(value.size, sizeof(Struct)));
}

}  // namespace samovar::library
