#include "cli/environment.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): not every system's headers have it

namespace samovar::cli {

void Environment::apply(const std::string& variable, const std::string& name, const std::string& value) const {
  const std::string opposite = name.starts_with("--no-") ? "--" + name.substr(5) : "--no-" + name.substr(2);
  if (!flags.contains(name) && !flags.contains(opposite))
    fail("{} is set, but there is no {} here. Unset it.", variable, name);
  for (const std::string& either : {name, opposite}) {
    if (flags.contains(either) && flags.at(either).is_given()) return;
  }
  if (flags.contains(name) && flags.at(name).takes_value) return read_value(variable, value, flags.at(name).read);
  read_value(variable, value, [&](const std::string& word) {
    const bool is_on =
        read_choice(lower_cased(word), {"1", "0", "true", "false", "on", "off", "enabled", "disabled"}) % 2 == 0;
    if (flags.contains(is_on ? name : opposite)) return flags.at(is_on ? name : opposite).read("");
    if (is_on) fail("{} is set, but there is no {} here. Unset it.", variable, name);
  });
}

void Environment::apply() const {
  for (char** entry = environ; !prefix.empty() && *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::string variable = text.substr(0, text.find('='));
    if (text.size() <= variable.size() + 1 || (!variable.starts_with(prefix) && !irregular.contains(variable)))
      continue;
    std::string name =
        irregular.contains(variable) ? irregular.at(variable) : "--" + lower_cased(variable.substr(prefix.size()));
    std::ranges::replace(name, '_', '-');
    apply(variable, name, text.substr(variable.size() + 1));
  }
}

}  // namespace samovar::cli
