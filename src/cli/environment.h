// Environment variables that stand in for a command's flags.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "cli/values.h"

namespace samovar::cli {

struct Environment {
  struct Flag {
    std::function<bool()> is_given;
    Reader read;
    bool takes_value;
  };

  std::map<std::string, Flag> flags;             // by each of their names
  std::string prefix;                            // without one, no variable is read
  std::map<std::string, std::string> irregular;  // from a variable to a flag's name

  // After the command line has been read, which goes first.
  void apply() const;

 private:
  void apply(const std::string& variable, const std::string& name, const std::string& value) const;
};

}  // namespace samovar::cli
