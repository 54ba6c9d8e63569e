// Whose entries a shelf holds, and under which conditions they were computed.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace samovar::disk {

constexpr int kFormatVersion = 1;

// All that changes an entry's bytes apart from its tokens, by names that a user understands.
using Conditions = std::map<std::string, std::string>;
constexpr const char* kWeightsCondition = "weights";

struct Tenant {
  std::string identity;          // empty for the user of a program that asks for no key
  std::string name = "default";  // for people
};

struct Label {
  std::string model;  // for people
  Conditions conditions;
  Tenant tenant;

  // Equal if, and only if, the entries of two labels can stand in for each other.
  std::string identity() const;
  std::string weights() const;

  // Lines of a name, a tab and a value.
  std::string text() const;
  static Label from_text(std::string_view text);
};

// As in "cache types (f16 there, q8_0 here)". Empty if there are none.
std::string describe_differences(const Label& there, const Label& here);

}  // namespace samovar::disk
