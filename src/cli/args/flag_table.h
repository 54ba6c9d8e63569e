// A command's flags by name, for setting them from other sources than the command line. From the highest priority
// down, the sources are:
//
//   1. the command line
//   2. settings, such as the lines of a preset file, in their order
//   3. environment variables
//   4. the settings that shorthand flags imply
//
// A source cannot set a flag if one of higher priority has set that flag, its opposite or one of its alternatives.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cli/args/values.h"

namespace samovar::cli {

// One `key = value` line of a preset file, or one setting that a shorthand implies.
struct Setting {
  std::string key;  // a flag without its dashes, or its environment variable
  std::string value;
  std::string place;  // where it came from, for errors
};

struct FlagTable {
  struct Flag {
    std::function<bool()> is_given;  // on the command line
    Reader read;
    bool takes_value;
    std::vector<std::string> names;
    std::string section;  // its heading in the help
  };

  std::map<std::string, Flag> flags;                       // by each of their names
  std::string prefix;                                      // of environment variables; if empty, none is read
  std::map<std::string, std::string> irregular_variables;  // from a variable to a flag's name
  std::map<std::string, std::string> remedies;             // from an unsupported flag's name to the advice for it
  std::vector<std::vector<std::string>> alternatives;      // groups of flags that set the same thing
  std::vector<Setting> implied;                            // by the shorthands that were given

  // The name of the flag that a key or a variable stands for, whether or not there is one.
  std::string name_for(const std::string& key) const;

  // The flag that a setting names. If there is none and the value is "off", its opposite, such as --no-x for "x = off".
  // Null if there is neither.
  const Flag* find(const Setting& line) const;

  // Applies sources 2 to 4. Call it after the command line has been parsed.
  void apply(std::span<const Setting> settings) const;

 private:
  using Names = std::set<std::string>;  // the first name of each flag

  const Flag* named(const std::string& name) const;
  const Flag* opposite_of(const std::string& name) const;
  bool is_overridden_by_alternative(const std::string& key, const Names& stronger) const;
  void apply(const std::string& key, const std::string& value, Names& taken, Names& in_force) const;
};

}  // namespace samovar::cli
