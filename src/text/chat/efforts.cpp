#include "text/chat/efforts.h"

#include <algorithm>

#include "base/strings.h"
#include "text/chat/probe.h"

namespace samovar {
namespace {

struct Effort {
  std::string_view word;
  int rank;
};

constexpr int kNoEffort = 0;
constexpr Effort kLow{"low", 2};
constexpr Effort kMedium{"medium", 3};
constexpr Effort kHigh{"high", 4};
constexpr Effort kEfforts[] = {{"none", kNoEffort},
                               {"no_think", kNoEffort},
                               {"off", kNoEffort},
                               {"minimal", 1},
                               kLow,
                               kMedium,
                               kHigh,
                               {"xhigh", 5},
                               {"max", 6}};
constexpr Effort kUsualEfforts[] = {kMedium, kHigh, kLow};
constexpr std::string_view kNonsense = "unheard_of";
constexpr size_t kMaxTriedVariables = 20;

std::vector<std::string> variables_for_effort(const TemplateWords& words) {
  std::vector<std::string> names{"reasoning_effort"};
  for (const std::string& name : words.variables) {
    const bool is_level = (contains(name, "reason") || contains(name, "think")) &&
                          (contains(name, "level") || contains(name, "strength"));
    if ((is_level || contains(name, "effort")) && names.size() < kMaxTriedVariables) names.push_back(name);
  }
  return names;
}

// The efforts that the template knows under `variable`, by rank. Each is compared with a nonsense word, which a
// template refuses, prints or ignores. Empty if the variable changes nothing.
std::map<int, std::string> try_efforts(const ChatTemplate& chat_template, const TemplateTraits& traits,
                                       const std::string& variable) {
  const auto render_with = [&](std::string_view word) {
    Conversation sample{{{Role::user, "QUESTION"}}};
    if (traits.has_system) sample.messages.insert(sample.messages.begin(), {Role::system, "SYSTEM_TEXT"});
    sample.variables = {{"enable_thinking", true}, {"thinking", true}, {variable, word}};
    return render_sample(chat_template, traits, std::move(sample)).text;
  };
  const std::string unknown = render_with(kNonsense);
  const bool is_printed = contains(lower_cased(unknown), kNonsense);
  std::map<int, std::string> known;
  bool has_difference = false;
  bool names_its_default = unknown.empty();
  for (const Effort& effort : kEfforts) {
    const std::string text = render_with(effort.word);
    if (text.empty()) continue;
    const bool is_named = std::ranges::count(chat_template.words().strings, effort.word) > 0;
    if (is_named || (text != unknown && !is_printed)) known.emplace(effort.rank, effort.word);
    has_difference |= text != unknown;
    names_its_default |= is_named && text == unknown;
  }
  if (!has_difference) return {};
  // The template's behaviour for words that it does not name is a level too, and gets the first usual effort that is
  // free. A template that prints any word is taken to know all the usual efforts.
  for (const Effort& effort : kUsualEfforts) {
    if (names_its_default) break;
    names_its_default = known.emplace(effort.rank, effort.word).second && !is_printed;
  }
  return known;
}

}  // namespace

EffortScale::EffortScale() {
  for (const Effort& effort : kUsualEfforts) known_.emplace(effort.rank, effort.word);
}

EffortScale EffortScale::of(const ChatTemplate& chat_template, const TemplateTraits& traits) {
  EffortScale scale;
  for (const std::string& variable : variables_for_effort(chat_template.words())) {
    std::map<int, std::string> known = try_efforts(chat_template, traits, variable);
    const size_t levels = known.size() - known.count(kNoEffort);
    if (levels == 0) continue;
    scale.variable_ = variable;
    scale.known_ = std::move(known);
    scale.has_effect_ = levels > 1;
    break;
  }
  return scale;
}

std::string EffortScale::nearest_to(std::string_view effort) const {
  const Effort* asked = std::ranges::find(kEfforts, effort, &Effort::word);
  if (asked == std::end(kEfforts)) return std::string(effort);
  const auto above = known_.lower_bound(asked->rank);
  if (above == known_.begin()) return above->second;
  const auto below = std::prev(above);
  if (above == known_.end()) return below->second;
  const bool below_is_nearer = below->first != kNoEffort && asked->rank - below->first < above->first - asked->rank;
  return below_is_nearer ? below->second : above->second;
}

}  // namespace samovar
