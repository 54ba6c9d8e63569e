// Strict parsers for the values of flags: "4k" is not read as 4, nor "-3" as a count.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace samovar::cli {

// Thrown by a Reader for a malformed value. The message says what was expected, as in "a number".
class Expected : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The error that the user sees for a malformed value. Any other error means a well-formed value that cannot be used.
class MalformedValue : public Error {
 public:
  using Error::Error;
};

// Parses a flag's value and stores the result. The into_* functions make the common ones.
using Reader = std::function<void(const std::string& value)>;

// Calls `read`, and turns an Expected into a MalformedValue that names the flag or variable.
void read_value(const std::string& name, const std::string& value, const Reader& read);

constexpr int64_t kMaxCount = INT32_MAX;

int64_t read_integer(std::string_view text, int64_t lowest, int64_t highest = kMaxCount);
float read_real(const std::string& text);
std::vector<std::string> split_list(std::string_view text);                           // at commas
std::vector<size_t> read_counts(std::string_view text, int64_t highest = kMaxCount);  // "0,512"
uint64_t read_mebibytes(const std::string& text);             // returns bytes; takes MiB, or "512M", "1.5G"
std::chrono::seconds read_duration(const std::string& text);  // "90s", "30m", "12h" or "7d"

// Returns the choice's index.
size_t read_choice(std::string_view text, std::initializer_list<std::string_view> choices);

bool is_off(std::string_view text);       // "off", "false", "0" or "disabled"
bool read_switch(std::string_view text);  // false for those words, and true for "on", "true", "1" or "enabled"

// Decodes the escapes \n, \r, \t, \', \", \\ and \xNN, as llama.cpp does in prompts.
std::string unescape(std::string_view text);

template <class Value>
std::vector<Value> list_or(const std::vector<Value>& list, Value fallback) {
  return list.empty() ? std::vector{fallback} : list;
}

template <class Target>
Reader into_text(Target& target) {
  return [&target](const std::string& value) { target = value; };
}

template <class Target>
Reader into_real(Target& target) {
  return [&target](const std::string& value) { target = read_real(value); };
}

template <class Target>
Reader into_integer(Target& target, int64_t lowest, int64_t highest = kMaxCount) {
  return [&target, lowest, highest](const std::string& value) { target = read_integer(value, lowest, highest); };
}

}  // namespace samovar::cli
