#include "cli/args/flag_table.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

extern "C" char** environ;  // NOLINT(readability-redundant-declaration): not every system's headers have it

namespace samovar::cli {

std::string FlagTable::name_for(const std::string& key) const {
  if (irregular_variables.contains(key)) return irregular_variables.at(key);
  if (flags.contains("-" + key)) return "-" + key;
  std::string name = "--" + (key.starts_with(prefix) ? lower_cased(key.substr(prefix.size())) : key);
  std::ranges::replace(name, '_', '-');
  return name;
}

const FlagTable::Flag* FlagTable::named(const std::string& name) const {
  const auto found = flags.find(name);
  return found == flags.end() ? nullptr : &found->second;
}

const FlagTable::Flag* FlagTable::opposite_of(const std::string& name) const {
  for (const std::string& each : flags.contains(name) ? flags.at(name).names : std::vector{name}) {
    if (!each.starts_with("--")) continue;
    if (const Flag* flag = named(each.starts_with("--no-") ? "--" + each.substr(5) : "--no-" + each.substr(2)))
      return flag;
  }
  return nullptr;
}

const FlagTable::Flag* FlagTable::find(const Setting& line) const {
  const std::string name = name_for(line.key);
  return flags.contains(name) || !is_off(line.value) ? named(name) : opposite_of(name);
}

bool FlagTable::is_overridden_by_alternative(const std::string& key, const Names& stronger) const {
  const Flag* const flag = named(name_for(key));
  if (flag == nullptr) return false;
  const auto is_this_flag = [&](const std::string& name) { return std::ranges::count(flag->names, name) > 0; };
  const auto has_priority = [&](const std::string& name) {
    const Flag& alternative = flags.at(name);
    return alternative.is_given() || stronger.contains(alternative.names.front());
  };
  return std::ranges::any_of(alternatives, [&](const std::vector<std::string>& group) {
    return std::ranges::any_of(group, is_this_flag) && std::ranges::any_of(group, has_priority);
  });
}

// `taken` holds every flag that has been set so far. `in_force` is the same without the switches that were set to
// "off", because those do not override their alternatives.
void FlagTable::apply(const std::string& key, const std::string& value, Names& taken, Names& in_force) const {
  const std::string name = name_for(key);
  const Flag* const flag = named(name);
  const Flag* const opposite = opposite_of(name);
  const auto refuse = [&](const std::string& lacking) {
    fail("{} is set, but there is no {} here. {}", key, lacking,
         remedies.contains(lacking) ? remedies.at(lacking) : "Unset it.");
  };
  if (flag == nullptr && (opposite == nullptr || !is_off(value))) refuse(name);
  for (const Flag* either : {flag, opposite}) {
    if (either != nullptr && (either->is_given() || !taken.insert(either->names.front()).second)) return;
  }
  if (flag != nullptr && (flag->takes_value || !is_off(value))) in_force.insert(flag->names.front());
  if (flag != nullptr && flag->takes_value) return read_value(key, value, flag->read);
  read_value(key, value, [&](const std::string& word) {
    const bool is_on = read_switch(word);
    if (const Flag* chosen = is_on ? flag : opposite) return chosen->read("");
    if (const std::string negated = "--no-" + name.substr(2); remedies.contains(negated)) refuse(negated);
  });
}

void FlagTable::apply(std::span<const Setting> settings) const {
  Names taken;
  Names in_force;
  const auto apply_all = [&](std::span<const Setting> some) {
    for (const Setting& setting : some) {
      try {
        if (!is_overridden_by_alternative(setting.key, in_force)) apply(setting.key, setting.value, taken, in_force);
      } catch (const MalformedValue& error) {
        throw MalformedValue(fmt::format("{}: {}", setting.place, error.what()));
      } catch (const Error& error) {
        fail("{}: {}", setting.place, error.what());
      }
    }
  };
  apply_all(settings);
  // Environment variables have no order, so one cannot override another's alternative.
  const Names from_settings = in_force;
  for (char** entry = environ; !prefix.empty() && *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::string variable = text.substr(0, text.find('='));
    const bool is_for_flag = variable.starts_with(prefix) || irregular_variables.contains(variable);
    if (is_for_flag && text.size() > variable.size() + 1 && !is_overridden_by_alternative(variable, from_settings))
      apply(variable, text.substr(variable.size() + 1), taken, in_force);
  }
  apply_all(implied);
}

}  // namespace samovar::cli
