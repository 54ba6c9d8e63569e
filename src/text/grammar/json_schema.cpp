#include "text/grammar/json_schema.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <deque>
#include <map>

#include "base/error.h"
#include "base/strings.h"
#include "text/grammar/number_automaton.h"
#include "text/grammar/regex.h"
#include "text/grammar/string_rules.h"

namespace samovar {
namespace {

// A number in enum or const gets a NumberAutomaton, so that 1, 1.0 and 1e0 all match. The recognizer tries each
// automaton on each digit, so numbers beyond this many get one fixed text instead.
constexpr size_t kMaxLiteralNumbers = 2000;
constexpr size_t kMaxUniqueValues = 10;  // uniqueItems takes a rule for each subset of the values
constexpr size_t kMaxMemberPatterns = 16;

// The keywords that apply to one JSON type.
struct KeywordGroup {
  unsigned types;
  std::vector<const char*> enforced;
  std::vector<const char*> unenforced;
};

const std::vector<KeywordGroup>& keyword_groups() {
  static const std::vector<KeywordGroup> kGroups{
      {json_type::integer | json_type::fraction,
       {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
       {}},
      {json_type::string, {"pattern", "minLength", "maxLength"}, {}},
      {json_type::array, {"items", "prefixItems", "minItems", "maxItems"}, {"contains", "unevaluatedItems"}},
      {json_type::object,
       {"properties", "required", "additionalProperties", "patternProperties"},
       {"dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties"}},
      {json_type::any, {}, {"not", "if", "$dynamicRef", "$recursiveRef"}},
  };
  return kGroups;
}

std::string_view end_of_tagged_text(const Notation& notation) {
  if (!notation.tags) return {};
  return notation.tags->has_cdata ? "<" : trimmed(notation.tags->value_close);
}

class SchemaCompiler {
 public:
  // Where a value stands: in ordinary JSON, as an object's key, as the outermost object of a tool's arguments, or
  // between an argument's tags, where a string has no quotes.
  enum class Place { value, key, arguments, between_tags };

  SchemaCompiler(Grammar& grammar, const Notation& notation)
      : grammar_(grammar),
        notation_(notation),
        quoted_(grammar, notation.quote),
        tagged_(grammar, end_of_tagged_text(notation)),
        in_cdata_(grammar, kCdataClose),
        quote_(grammar.text(is_json() ? "\"" : notation.quote)),
        space_(add_regex(grammar, is_json() ? R"( |\n[ \t]{0,40}|)" : "")),
        comma_(grammar.sequence({grammar.text(","), space_})),
        colon_(add_regex(grammar, is_json() ? ": ?" : ":")) {}

  // Subschemas wait in a queue, so that neither cycles nor long chains of references deepen the stack.
  RuleId compile(const Schema& root, Place place) {
    root_ = rule_for(root, place);
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto& [key, declared] = *pending_.front();
      grammar_.define(declared, grammar_.choice(options_for(key.first, key.second, declared == root_)));
    }
    return root_;
  }

 private:
  using Rules = std::map<std::pair<Schema, Place>, RuleId>;

  bool is_json() const { return notation_.is_json(); }

  RuleId rule_for(const Schema& schema, Place place = Place::value) {
    const auto [entry, is_new] = rules_.try_emplace({schema, place});
    if (is_new) {
      entry->second = grammar_.declare();
      pending_.push_back(entry);
    }
    return entry->second;
  }

  std::vector<RuleId> options_for(const Schema& schema, Place place, bool is_root) {
    std::vector<RuleId> options;
    if (const auto branches = schema.branches()) {
      for (const Schema& branch : *branches) options.push_back(rule_for(branch, place));
      return options;
    }
    const unsigned possible = schema.types() & types_at(place);
    const unsigned types = possible == json_type::any ? implied_types(schema) : possible;
    for (const KeywordGroup& group : keyword_groups()) {
      if ((group.types & types) != 0) loosen_if_present(schema, group.unenforced);
    }
    if (const auto values = schema.values(); values && place != Place::arguments) {
      for (const Json* value : *values) {
        if ((type_of(*value) & possible) == 0 || !fits(*value, schema)) continue;
        if (place == Place::between_tags && value->is_string()) {
          options.push_back(grammar_.text(notation_.write_between_tags(*value)));
        } else {
          // If the whole text has only one possible value, one fixed text is enough: forcing that form cannot push the
          // model towards another value.
          options.push_back(is_root && values->size() == 1 ? grammar_.text(notation_.write(*value)) : literal(*value));
        }
      }
      return options;
    }
    if (place == Place::arguments) loosen_if_present(schema, {"enum", "const"});
    if ((types & json_type::null) != 0) options.push_back(grammar_.text("null"));
    if ((types & json_type::boolean) != 0)
      options.insert(options.end(), {grammar_.text("true"), grammar_.text("false")});
    if ((types & json_type::integer) != 0) options.push_back(number(schema, (types & json_type::fraction) != 0));
    if ((types & json_type::string) != 0) options.push_back(string(schema, place));
    if ((types & json_type::array) != 0) options.push_back(array(schema));
    if ((types & json_type::object) != 0)
      options.push_back(object(schema, place == Place::arguments && notation_.tags));
    return options;
  }

  static void loosen_if_present(const Schema& schema, const std::vector<const char*>& keywords) {
    for (const char* keyword : keywords) {
      if (schema.has(keyword)) schema.loosen(keyword);
    }
  }

  static unsigned types_at(Place place) {
    if (place == Place::key) return json_type::string;
    return place == Place::arguments ? json_type::object : json_type::any;
  }

  // A schema without `type` that has object or array keywords is taken to allow only the types that its keywords apply
  // to.
  static unsigned implied_types(const Schema& schema) {
    unsigned implied = 0;
    for (const KeywordGroup& group : keyword_groups()) {
      if (std::ranges::any_of(group.enforced, [&](const char* keyword) { return schema.has(keyword); }))
        implied |= group.types;
    }
    return (implied & (json_type::array | json_type::object)) != 0 ? implied : json_type::any;
  }

  // Whether a value of enum or const also satisfies the rest of the schema. For arrays and objects the other keywords
  // are not checked, but loosened.
  bool fits(const Json& value, const Schema& schema) {
    if (is_any_number(value)) {
      const std::optional<Divisor> divisor = divisor_of(schema);
      return (!divisor || divisor->divides(Decimal::shortest(value))) && schema.range().contains(Decimal::exact(value));
    }
    if (value.is_string()) return quoted_.fits(value.get<std::string>(), schema);
    for (const KeywordGroup& group : keyword_groups()) {
      if (group.types != type_of(value)) continue;
      loosen_if_present(schema, group.enforced);
      loosen_if_present(schema, group.unenforced);
    }
    if (value.is_array()) loosen_if_present(schema, {"uniqueItems"});
    if (value.is_object()) loosen_if_present(schema, {"minProperties", "maxProperties", "propertyNames"});
    return true;
  }

  // The least common multiple of the schema's multipleOf values, if there are any.
  static std::optional<Divisor> divisor_of(const Schema& schema) {
    std::optional<Divisor> common;
    for (const Json* value : schema.numbers("multipleOf")) {
      std::optional<Divisor> divisor = Divisor::of(Decimal::shortest(*value));
      if (divisor && common) divisor = divisor->common_multiple(*common);
      if (divisor) {
        common = divisor;
      } else {
        schema.loosen("multipleOf");
      }
    }
    return common;
  }

  RuleId number(const NumberRange& range, const std::optional<Divisor>& divisor) {
    return grammar_.choice({grammar_.number({NumberAutomaton::Form::integer, range, divisor}),
                            grammar_.number({NumberAutomaton::Form::floating, range, divisor})});
  }

  RuleId number(const Schema& schema, bool with_fractions) {
    const std::optional<Divisor> divisor = divisor_of(schema);
    return number(schema.range(), with_fractions ? divisor : divisor.value_or(Divisor{}).for_integers());
  }

  // Matches a value of enum or const in any of its equivalent forms: with escapes, exponents or white space.
  RuleId literal(const Json& value) {
    if (value.is_string())
      return grammar_.sequence({quote_, quoted_.literal(value.get_ref<const std::string&>()), quote_});
    if (is_any_number(value) && grammar_.has_room_for(0) && ++literal_number_count_ <= kMaxLiteralNumbers) {
      const NumberRange::Bound only{Decimal::exact(value)};
      return number({only, only}, Divisor{.place = std::min<int64_t>(Decimal::shortest(value).last_place(), 0)});
    }
    if (!value.is_structured() || value.empty() || !grammar_.has_room_for(2 * value.size()))
      return grammar_.text(notation_.write(value));
    std::vector<RuleId> parts;
    for (const auto& item : value.items()) {
      if (!parts.empty()) parts.push_back(comma_);
      if (value.is_object()) parts.insert(parts.end(), {listed_key(item.key(), false), colon_});
      parts.push_back(literal(item.value()));
    }
    const RuleId inside = grammar_.sequence(std::move(parts));
    return value.is_object() ? bracketed("{", inside, "}", false) : bracketed("[", inside, "]", false);
  }

  RuleId string(const Schema& schema, Place place) {
    if (place != Place::between_tags) return grammar_.sequence({quote_, quoted_.content(schema), quote_});
    const RuleId plain = tagged_.content(schema);
    if (!notation_.tags->has_cdata) return plain;
    return grammar_.choice(
        {plain, grammar_.sequence({grammar_.text(kCdataOpen), in_cdata_.content(schema), grammar_.text(kCdataClose)})});
  }

  RuleId bracketed(std::string_view open, RuleId inside, std::string_view close, bool may_be_empty) {
    const RuleId spaced = grammar_.sequence({space_, inside, space_});
    return grammar_.sequence(
        {grammar_.text(open), may_be_empty ? grammar_.optional(spaced) : spaced, grammar_.text(close)});
  }

  // The values that a schema allows, if there are so few that a grammar can track which of them an array already has.
  std::optional<std::vector<Json>> few_values(const Schema& schema) {
    std::vector<Json> found;
    std::set<std::string> identities;
    rule_for(schema);  // to learn which of its keywords are loosened
    for (const Schema& leaf : schema.leaves()) {
      const auto listed = leaf.values();
      if (!listed || leaf.branches()) return {};
      for (const Json* value : *listed) {
        if (value->is_structured() || found.size() > kMaxUniqueValues) return {};
        const bool is_allowed = (type_of(*value) & leaf.types()) != 0 && fits(*value, leaf);
        if (is_allowed && identities.insert(canonical_text(*value)).second) found.push_back(*value);
      }
    }
    return found.size() > kMaxUniqueValues ? std::nullopt : std::optional(std::move(found));
  }

  static size_t parts_of_unique_items(size_t values) { return (2 * values + 7) << values; }

  // An array of distinct values. `rest` has one rule for each subset of values already used, indexed by its bit mask,
  // for the items that may still follow. The rules are built from the full subset down to the empty one.
  RuleId unique_items(const std::vector<Json>& values, Bounds count) {
    std::vector<RuleId> texts;
    texts.reserve(values.size());
    for (const Json& value : values) texts.push_back(literal(value));
    std::vector<RuleId> rest(size_t{1} << values.size());
    for (size_t used = rest.size(); used-- > 0;) {
      const auto size = static_cast<uint32_t>(std::popcount(used));
      std::vector<RuleId> options;
      for (size_t i = 0; i < values.size() && size < count.highest; ++i) {
        if ((used >> i & 1) == 0) options.push_back(grammar_.sequence({texts[i], rest[used | size_t{1} << i]}));
      }
      rest[used] = grammar_.choice(std::move(options));
      if (used != 0) rest[used] = grammar_.sequence({comma_, rest[used]});
      if (used != 0 && size >= count.lowest) rest[used] = grammar_.optional(rest[used]);
    }
    return bracketed("[", rest.front(), "]", count.lowest == 0);
  }

  RuleId array(const Schema& schema) {
    const Bounds count = schema.bounds("minItems", "maxItems");
    if (count.lowest > count.highest) return grammar_.choice({});
    if (count.highest == 0) return grammar_.text("[]");
    if (count.highest > 1 &&
        std::ranges::any_of(schema.all("uniqueItems"), [](const Json* on) { return *on == true; })) {
      const auto values = schema.listed_item_count() == 0 ? few_values(schema.item(0)) : std::nullopt;
      if (values && grammar_.try_charge_parts(parts_of_unique_items(values->size())))
        return unique_items(*values, count);
      schema.loosen("uniqueItems");
    }

    const auto leading = static_cast<uint32_t>(std::clamp<size_t>(schema.listed_item_count(), 1, count.highest));
    RuleId rest = grammar_.repeat(grammar_.sequence({comma_, rule_for(schema.item(leading))}),
                                  {count.lowest - std::min(count.lowest, leading),
                                   count.highest == kUnbounded ? kUnbounded : count.highest - leading});
    for (size_t i = leading - 1; i > 0; --i) {
      rest = grammar_.sequence({comma_, rule_for(schema.item(i)), rest});
      if (i >= count.lowest) rest = grammar_.optional(rest);
    }
    return bracketed("[", grammar_.sequence({rule_for(schema.item(0)), rest}), "]", count.lowest == 0);
  }

  RuleId member(RuleId key, const Schema& value, bool in_tags) {
    if (!in_tags) return grammar_.sequence({key, colon_, rule_for(value)});
    const ArgumentTags& tags = *notation_.tags;
    return grammar_.sequence({grammar_.text(tags.key_open), key, grammar_.text(tags.key_close),
                              rule_for(value, Place::between_tags), grammar_.text(tags.value_close)});
  }

  RuleId other_key(const Schema& schema, const std::vector<std::string>& names, bool in_tags) {
    const bool has_quotes = is_json() && !in_tags;
    if (has_quotes && names.empty()) return rule_for(schema.subschema_of("propertyNames"), Place::key);
    loosen_if_present(schema, {"propertyNames"});
    if (has_quotes) return grammar_.sequence({quote_, add_other_name(grammar_, {}, names), quote_});
    // An unquoted name cannot contain the punctuation that would end it.
    std::vector<CharacterSet::Range> ends{{0, 0x1F}};
    for (const char32_t end : std::u32string_view(in_tags ? U"<>\"" : U"<:=,{}[]()\"'")) ends.push_back({end, end});
    return add_other_name(grammar_, {CharacterSet(std::move(ends)).complement(), Encoding::utf8}, names);
  }

  // The rules for an object's members: one for each listed name, and one for all other names if those are allowed.
  struct Members {
    std::vector<RuleId> listed;
    std::optional<RuleId> other;
  };

  static bool has_additional(const Schema& schema) {
    return schema.has("additionalProperties") || (!schema.has("properties") && !schema.has("patternProperties"));
  }

  // No JSON writer escapes such a name, so its rule need not allow escapes.
  static bool is_identifier(std::string_view name) {
    return std::ranges::all_of(name,
                               [](uint8_t byte) { return byte < 0x80 && (std::isalnum(byte) != 0 || byte == '_'); });
  }

  RuleId listed_key(const std::string& name, bool in_tags) {
    if (is_json() && !in_tags && !is_identifier(name)) return literal(name);
    return grammar_.text(in_tags ? name : notation_.write_key(name));
  }

  Members members_by_name(const Schema& schema, const std::vector<std::string>& names, bool in_tags) {
    Members members;
    for (const std::string& name : names)
      members.listed.push_back(member(listed_key(name, in_tags), schema.member(name), in_tags));
    const Schema other = schema.member({});
    if (other.types() != 0 && (has_additional(schema) || !schema.has("properties"))) {
      members.other = member(other_key(schema, names, in_tags), other, in_tags);
    }
    return members;
  }

  // Compiles patternProperties. An unlisted name must match exactly one of the patterns, or none. Throws if a pattern
  // is unsupported or too costly.
  Members members_by_pattern(const Schema& schema, const std::vector<std::string>& names,
                             const std::set<std::string>& patterns) {
    Members members;
    for (const std::string& name : names) {
      std::set<std::string> matched = patterns;
      std::erase_if(matched, [&](const std::string& pattern) { return !quoted_.matches(pattern, name); });
      members.listed.push_back(member(listed_key(name, false), schema.member(name, &matched), false));
    }
    std::vector<RuleId> others;
    const auto add_other = [&](const std::set<std::string>& matched) {
      const Schema value = schema.member({}, &matched);
      if (value.types() == 0) return;
      std::vector<Regex> wanted;
      std::vector<Regex> unwanted;
      std::ranges::transform(names, std::back_inserter(unwanted), Regex::literal);
      for (const std::string& pattern : patterns) {
        std::vector<Regex>& list = matched.contains(pattern) ? wanted : unwanted;
        list.push_back(quoted_.parse(pattern));
      }
      const RuleId key = quoted_.content(Regex::intersection(std::move(wanted), std::move(unwanted), {}));
      others.push_back(member(grammar_.sequence({quote_, key, quote_}), value, false));
    };
    for (const std::string& pattern : patterns) add_other({pattern});
    if (has_additional(schema)) add_other({});
    members.other = grammar_.choice(std::move(others));
    return members;
  }

  Members members_of(const Schema& schema, const std::vector<std::string>& names, bool in_tags) {
    const std::set<std::string> patterns = schema.member_patterns();
    if (!patterns.empty() && patterns.size() <= kMaxMemberPatterns && is_json() && !in_tags) {
      try {
        Members members = members_by_pattern(schema, names, patterns);
        loosen_if_present(schema, {"propertyNames"});
        return members;
      } catch (const Error&) {
        schema.loosen("patternProperties");
      }
    } else if (!patterns.empty()) {
      schema.loosen("patternProperties");
    }
    return members_by_name(schema, names, in_tags);
  }

  RuleId object(const Schema& schema, bool in_tags) {
    const std::vector<std::string> names = schema.member_names();
    const std::set<std::string> required = schema.required();
    const Members members = members_of(schema, names, in_tags);
    const Bounds count = schema.bounds("minProperties", "maxProperties");
    const bool may_be_empty = required.empty() && count.lowest == 0;
    if (count.lowest > std::max<size_t>(required.size(), 1)) schema.loosen("minProperties");
    if (count.highest < names.size()) schema.loosen("maxProperties");
    if (!names.empty()) loosen_if_present(schema, {"propertyNames"});

    // The rules are built from the last member backwards. `non_empty` matches one or more members from this one on, and
    // `rest` matches what may follow an earlier member, with its leading separator.
    const RuleId separator = in_tags ? grammar_.text("") : comma_;
    RuleId non_empty = grammar_.choice({});
    RuleId rest = grammar_.text("");
    if (members.other && count.highest > names.size()) {
      const auto further = [&](uint32_t taken) {
        const auto most = count.highest == kUnbounded ? kUnbounded : static_cast<uint32_t>(count.highest - taken);
        return grammar_.repeat(grammar_.sequence({separator, *members.other}), {0, most});
      };
      rest = further(names.size());
      non_empty = grammar_.sequence({*members.other, further(1)});
    }
    for (size_t i = names.size(); i-- > 0;) {
      const std::string& name = names[i];
      const RuleId one = members.listed[i];
      const RuleId with_it = grammar_.sequence({one, rest});
      const RuleId after_earlier = grammar_.sequence({separator, with_it});
      non_empty = required.contains(name) ? with_it : grammar_.choice({with_it, non_empty});
      rest = required.contains(name) ? after_earlier : grammar_.choice({after_earlier, rest});
    }
    if (!in_tags) return bracketed("{", non_empty, "}", may_be_empty);
    return may_be_empty ? grammar_.optional(non_empty) : non_empty;
  }

  Grammar& grammar_;
  const Notation& notation_;
  StringRules quoted_;
  StringRules tagged_;
  StringRules in_cdata_;
  const RuleId quote_;
  const RuleId space_;
  const RuleId comma_;
  const RuleId colon_;
  RuleId root_{};
  size_t literal_number_count_ = 0;
  Rules rules_;
  std::deque<Rules::iterator> pending_;
};

}  // namespace

RuleId add_json_schema(Grammar& grammar, const Json& schema, Loosened& loosened) {
  return SchemaCompiler(grammar, {}).compile({schema, loosened}, SchemaCompiler::Place::value);
}

RuleId add_arguments(Grammar& grammar, const Json& schema, const Notation& notation, Loosened& loosened) {
  return SchemaCompiler(grammar, notation).compile({schema, loosened}, SchemaCompiler::Place::arguments);
}

}  // namespace samovar
