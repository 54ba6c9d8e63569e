#include "text/grammar/string_formats.h"

#include <fmt/core.h>

#include <map>

namespace samovar {
namespace {

constexpr uint32_t kLongestHostname = 253;

// RFC 3339, from the year 1 on.
std::string date_pattern() {
  const std::string year = R"([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string day = R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  return fmt::format(R"((({0})-({1})|(\d\d{2}|{2}00)-02-29))", year, day, fourth);
}

// RFC 3339, without the leap second, which validators and most parsers refuse.
std::string time_pattern() { return fmt::format(R"({0}:[0-5]\d(\.\d+)?([Zz]|[+-]{0}))", R"(([01]\d|2[0-3]):[0-5]\d)"); }

// ISO 8601, with the signs that libraries write: pydantic has -PT0.5S, and Java PT-0.5S.
std::string duration_pattern() {
  const auto some_of = [](const char* units) {
    return fmt::format("({0}{1}({0}{2})?({0}{3})?|{0}{2}({0}{3})?|{0}{3})", R"([+-]?\d+([.,]\d+)?)", units[0], units[1],
                       units[2]);
  };
  return fmt::format(R"([+-]?P(({0}|[+-]?\d+([.,]\d+)?W)(T{1})?|T{1}))", some_of("YMD"), some_of("HMS"));
}

// RFC 1123.
std::string hostname_pattern() {
  return fmt::format(R"({0}(\.{0})*\.?)", "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?");
}

std::string ipv4_pattern() { return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"); }

// RFC 4291: eight groups, of which `::` stands for one or more, and an IPv4 address for the last two.
std::string ipv6_pattern() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  std::string pattern = fmt::format("({0}:){{6}}({0}:{0}|{1})", group, ipv4_pattern());
  for (int before = 0; before < 8; ++before) {
    const int room = 7 - before;
    pattern += before == 0 ? "|::(" : fmt::format("|({}:){{{}}}:(", group, before);
    if (room >= 1) pattern += fmt::format("|({0}:){{0,{1}}}{0}", group, room - 1);
    if (room >= 2) pattern += fmt::format("|({}:){{0,{}}}{}", group, room - 2, ipv4_pattern());
    pattern += ")";
  }
  return pattern;
}

}  // namespace

std::optional<StringFormat> format_named(const std::string& name) {
  static const std::map<std::string, std::string> kPatterns{
      {"date", date_pattern()},
      {"time", time_pattern()},
      {"date-time", date_pattern() + "[Tt]" + time_pattern()},
      {"duration", duration_pattern()},
      {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
      {"hostname", hostname_pattern()},
      {"email", R"([^@]*@[\s\S]*)"},  // real addresses break RFC 5321, so jsonschema requires only an @
      {"ipv4", ipv4_pattern()},
      {"ipv6", ipv6_pattern()},
  };
  const auto found = kPatterns.find(name);
  if (found == kPatterns.end()) return {};
  return StringFormat{Regex::parse(found->second, Regex::Mode::whole_text),
                      name == "hostname" ? kLongestHostname : kUnbounded};
}

}  // namespace samovar
