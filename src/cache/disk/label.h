// A namespace's label: which tenant its entries belong to, and under which conditions they were computed.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace samovar::disk {

constexpr int kFormatVersion = 1;

// Everything apart from the text that affects an entry's bytes, such as weights and cache types, by readable names.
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

  // Two labels have the same identity exactly if their entries are interchangeable.
  std::string identity() const;
  std::string weights() const;

  // Lines of a name, a tab and a value.
  std::string text() const;
  static Label from_text(std::string_view text);
};

// Lists the differences, as in "cache types (f16 there, q8_0 here)". Empty if there are none.
std::string describe_differences(const Label& there, const Label& here);

}  // namespace samovar::disk
