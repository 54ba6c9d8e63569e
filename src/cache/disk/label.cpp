#include "cache/disk/label.h"

#include <sstream>

#include "base/log.h"
#include "base/strings.h"

namespace samovar::disk {
namespace {

constexpr size_t kLongestShownValue = 24;

std::string line_of(std::string_view name, std::string_view value) {
  return fmt::format("{}\t{}\n", name, escape_controls(value));
}

std::string value_in(const Conditions& conditions, const std::string& name) {
  return conditions.contains(name) ? conditions.at(name) : "none";
}

}  // namespace

std::string Label::identity() const {
  std::string lines = line_of("tenant identity", tenant.identity);
  for (const auto& [name, value] : conditions) lines += line_of(name, value);
  return lines;
}

std::string Label::weights() const { return value_in(conditions, kWeightsCondition); }

std::string Label::text() const { return line_of("model", model) + line_of("tenant", tenant.name) + identity(); }

Label Label::from_text(std::string_view text) {
  Conditions lines;
  std::istringstream stream{std::string(text)};
  for (std::string name, value; std::getline(stream, name, '\t') && std::getline(stream, value);) lines[name] = value;
  const auto take = [&](const char* name) { return lines.contains(name) ? lines.extract(name).mapped() : ""; };
  Label label{.model = take("model"), .tenant = {take("tenant identity"), take("tenant")}};
  label.conditions = std::move(lines);
  return label;
}

std::string describe_differences(const Label& there, const Label& here) {
  std::string text = there.tenant.identity == escape_controls(here.tenant.identity) ? "" : "the tenant";
  Conditions all = here.conditions;
  all.insert(there.conditions.begin(), there.conditions.end());
  for (const auto& [name, unused] : all) {
    const std::string theirs = value_in(there.conditions, name);
    const std::string ours = value_in(here.conditions, name);
    if (theirs == ours) continue;
    append_with_separator(text, ", ",
                          fmt::format("{} ({} there, {} here)", name, theirs.substr(0, kLongestShownValue),
                                      ours.substr(0, kLongestShownValue)));
  }
  return text;
}

}  // namespace samovar::disk
