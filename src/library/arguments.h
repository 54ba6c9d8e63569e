// Checking what a C caller hands over, before any of it is used.
#pragma once

#include <samovar.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "base/transient_error.h"
#include "runtime/request_error.h"

namespace samovar::library {

// An error with a status of its own. All others are SAMOVAR_FAILED.
class Refusal : public Error {
 public:
  Refusal(samovar_status its_status, const std::string& message) : Error(message), status(its_status) {}

  samovar_status status;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(SAMOVAR_BAD_ARGUMENT, fmt::format(format, std::forward<Args>(args)...));
}

// For the engine's own checks, where an argument is to blame for whatever they find.
template <class Check>
auto blaming_arguments(const Check& check) {
  try {
    return check();
  } catch (const Refusal&) {
    throw;
  } catch (const PromptTooLong& error) {
    throw Refusal(SAMOVAR_TEXT_TOO_LONG, error.what());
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

std::string_view required_text(const char* text, std::string_view name);

// A struct's size in the first release, which is the least that any caller has. These never change.
template <class Struct>
extern const size_t kFirstSize;
template <>
inline constexpr size_t kFirstSize<samovar_model_options> = offsetof(samovar_model_options, chat_template_file) +
                                                            sizeof(char*);
template <>
inline constexpr size_t kFirstSize<samovar_model_info> = offsetof(samovar_model_info, embedding_size) + sizeof(size_t);
template <>
inline constexpr size_t kFirstSize<samovar_sampling> = offsetof(samovar_sampling, frequency_penalty) + sizeof(float);
template <>
inline constexpr size_t kFirstSize<samovar_reply_options> = offsetof(samovar_reply_options, cancellation) +
                                                            sizeof(void*);
template <>
inline constexpr size_t kFirstSize<samovar_outcome> = offsetof(samovar_outcome, ending) + sizeof(int64_t);
template <>
inline constexpr size_t kFirstSize<samovar_request_options> = offsetof(samovar_request_options, cancellation) +
                                                              sizeof(void*);

// Far beyond any struct that there will be, so that a size that was never set is caught before it is followed.
constexpr size_t kLargestStruct = 4096;

// A caller may have been built with an older or a newer header than this library.
template <class Struct>
size_t size_of(const Struct* given, std::string_view name) {
  const size_t size = required(given, name).size;
  if (size < kFirstSize<Struct> || size > kLargestStruct)
    refuse("The size of '{}' is {}. Set it to the struct's sizeof.", name, size);
  return size;
}

// Fields that the caller's header lacks keep their defaults, as do all if there is no struct.
template <class Struct>
Struct read_struct(const Struct* given, std::string_view name, Struct defaults = {}) {
  if (given == nullptr) return defaults;
  const std::span bytes(reinterpret_cast<const char*>(given), size_of(given, name));
  const size_t known = std::min(bytes.size(), sizeof(Struct));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; }))
    refuse("'{}' sets a field that libsamovar {} does not have. Install a newer one.", name, samovar_version());
  std::memcpy(&defaults, given, known);
  return defaults;
}

// Fields that this library lacks become zero.
template <class Struct>
void write_struct(Struct value, Struct* target, std::string_view name) {
  value.size = size_of(target, name);
  std::memset(target, 0, value.size);
  std::memcpy(target, &value, std::min(value.size, sizeof(Struct)));
}

}  // namespace samovar::library
