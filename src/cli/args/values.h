// Reading the values of flags, strictly: "4k" is no 4, and "-3" no count.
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

// What a value should have been, as in "a number".
class Expected : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The error for such a value. Any other error is about one that is well written but cannot be used.
class MalformedValue : public Error {
 public:
  using Error::Error;
};

using Reader = std::function<void(const std::string& value)>;

// Turns what `read` expected into a MalformedValue that names the flag or variable.
void read_value(const std::string& name, const std::string& value, const Reader& read);

constexpr int64_t kLargestCount = INT32_MAX;

int64_t read_integer(std::string_view text, int64_t lowest, int64_t highest = kLargestCount);
float read_real(const std::string& text);
std::vector<std::string> split_list(std::string_view text);                               // at commas
std::vector<size_t> read_counts(std::string_view text, int64_t highest = kLargestCount);  // "0,512"
uint64_t read_mebibytes(const std::string& text);                                         // or "512M", "1.5G"
std::chrono::seconds read_duration(const std::string& text);                              // "90s", "30m", "12h" or "7d"

// Returns the choice's index.
size_t read_choice(std::string_view text, std::initializer_list<std::string_view> choices);

bool is_off(std::string_view text);       // "off", "false", "0" or "disabled"
bool read_switch(std::string_view text);  // one of those, or its opposite

// Turns \n, \t, \xNN and their like into what they stand for, as llama.cpp does in prompts.
std::string unescape(std::string_view text);

template <class Value>
std::vector<Value> list_or(const std::vector<Value>& list, Value usual) {
  return list.empty() ? std::vector{usual} : list;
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
Reader into_integer(Target& target, int64_t lowest, int64_t highest = kLargestCount) {
  return [&target, lowest, highest](const std::string& value) { target = read_integer(value, lowest, highest); };
}

}  // namespace samovar::cli
