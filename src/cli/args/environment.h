// What stands in for a command's flags: environment variables, and the lines of a file of settings.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cli/args/values.h"

namespace samovar::cli {

// A line of such a file.
struct Setting {
  std::string key;  // a flag without its dashes, or its variable
  std::string value;
  std::string place;  // for errors
};

struct Environment {
  struct Flag {
    std::function<bool()> is_given;
    Reader read;
    bool takes_value;
    std::vector<std::string> names;
    std::string section;  // of the help
  };

  std::map<std::string, Flag> flags;             // by each of their names
  std::string prefix;                            // without one, no variable is read
  std::map<std::string, std::string> irregular;  // from a variable to a flag's name
  std::map<std::string, std::string> remedies;   // by the names of flags that the command lacks
  std::vector<std::vector<std::string>> rivals;  // groups of flags that set the same thing
  std::vector<Setting> implied;                  // by the shorthands that were given

  // The name of the flag that a key or a variable stands for, whether or not there is one.
  std::string name_for(const std::string& key) const;

  // The flag that a line stands for, or else its opposite if the line turns it off. Null if there is neither.
  const Flag* find(const Setting& line) const;

  // After the command line has been read. It goes first, then the settings in their order, the variables, and what they
  // all imply. A flag is passed over if what goes first has set it, or a rival of it.
  void apply(std::span<const Setting> settings) const;

 private:
  using Names = std::set<std::string>;  // the first name of each flag

  const Flag* named(const std::string& name) const;
  const Flag* opposite_of(const std::string& name) const;
  bool yields_to_rival(const std::string& key, const Names& stronger) const;
  void apply(const std::string& key, const std::string& value, Names& taken, Names& in_force) const;
};

}  // namespace samovar::cli
