#include "text/grammar/json_schema.h"

#include <algorithm>
#include <deque>
#include <map>

#include "base/strings.h"
#include "base/utf8.h"
#include "text/grammar/regex.h"
#include "text/grammar/string_rules.h"

namespace samovar {
namespace {

constexpr size_t kMostDecimals = 9;  // of a number with bounds

// Keywords that say something about one type. A schema without a type is taken to mean those that it speaks of.
struct KeywordGroup {
  unsigned types;
  std::vector<const char*> enforced;
  std::vector<const char*> unenforced;
};

const std::vector<KeywordGroup>& keyword_groups() {
  static const std::vector<KeywordGroup> kGroups{
      {json_type::integer | json_type::fraction, {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}, {}},
      {json_type::string, {"pattern", "minLength", "maxLength"}, {}},
      {json_type::array, {"items", "prefixItems", "minItems", "maxItems"}, {"contains", "unevaluatedItems"}},
      {json_type::object,
       {"properties", "required", "additionalProperties"},
       {"patternProperties", "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties"}},
      {json_type::any, {}, {"not", "if", "$dynamicRef", "$recursiveRef"}},
  };
  return kGroups;
}

class SchemaWriter {
 public:
  enum class Place { value, key, arguments, between_tags };

  SchemaWriter(Grammar& grammar, const Notation& notation)
      : grammar_(grammar),
        notation_(notation),
        quoted_(grammar, notation.quote),
        tagged_(grammar, notation.tags ? trimmed(notation.tags->value_close) : ""),
        quote_(grammar.text(is_json() ? "\"" : notation.quote)),
        space_(add_regex(grammar, is_json() ? R"( |\n[ \t]{0,40}|)" : "")),
        comma_(grammar.sequence({grammar.text(","), space_})),
        colon_(add_regex(grammar, is_json() ? ": ?" : ":")),
        integer_(add_regex(grammar, R"(0|-?[1-9]\d{0,17})")),
        number_(add_regex(grammar, R"(-?(0|[1-9]\d{0,17})(\.\d{1,17})?([eE][+-]?\d{1,2})?)")) {}

  // Subschemas wait in a queue, so that neither cycles nor long chains of references deepen the stack.
  RuleId write(const Schema& root, Place place) {
    const RuleId rule = rule_for(root, place);
    for (; !unwritten_.empty(); unwritten_.pop_front()) {
      const auto& [key, declared] = *unwritten_.front();
      grammar_.define(declared, grammar_.choice(options_for(key.first, key.second)));
    }
    return rule;
  }

 private:
  using Rules = std::map<std::pair<Schema, Place>, RuleId>;

  bool is_json() const { return notation_.is_json(); }

  RuleId rule_for(const Schema& schema, Place place = Place::value) {
    const auto [entry, is_new] = rules_.try_emplace({schema, place});
    if (is_new) {
      entry->second = grammar_.declare();
      unwritten_.push_back(entry);
    }
    return entry->second;
  }

  std::vector<RuleId> options_for(const Schema& schema, Place place) {
    std::vector<RuleId> options;
    if (const auto branches = schema.branches()) {
      for (const Schema& branch : *branches) options.push_back(rule_for(branch, place));
      return options;
    }
    const unsigned possible = schema.types() & types_at(place);
    const unsigned types = possible == json_type::any ? meant_types(schema) : possible;
    for (const KeywordGroup& group : keyword_groups()) {
      if ((group.types & types) != 0) loosen_if_present(schema, group.unenforced);
    }
    if (const auto values = schema.values(); values && place != Place::arguments) {
      for (const Json* value : *values) {
        if ((type_of(*value) & possible) == 0 || !fits(*value, schema)) continue;
        const bool is_bare = place == Place::between_tags && value->is_string();
        options.push_back(grammar_.text(is_bare ? value->get<std::string>() : notation_.write(*value)));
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

  static unsigned meant_types(const Schema& schema) {
    unsigned spoken_of = 0;
    for (const KeywordGroup& group : keyword_groups()) {
      if (std::ranges::any_of(group.enforced, [&](const char* keyword) { return schema.has(keyword); }))
        spoken_of |= group.types;
    }
    return spoken_of != 0 ? spoken_of : json_type::any;
  }

  // Whether a listed value also meets the rest of the schema, as far as that is simple to tell.
  static bool fits(const Json& value, const Schema& schema) {
    if (value.is_number()) {
      loosen_if_present(schema, {"multipleOf"});
      return schema.range().holds(value.get<long double>());
    }
    if (value.is_string()) {
      loosen_if_present(schema, {"pattern"});
      const Bounds length = schema.bounds("minLength", "maxLength");
      return character_count(value.get<std::string>()) >= length.lowest &&
             character_count(value.get<std::string>()) <= length.highest;
    }
    for (const KeywordGroup& group : keyword_groups()) {
      if (group.types != type_of(value)) continue;
      loosen_if_present(schema, group.enforced);
      loosen_if_present(schema, group.unenforced);
    }
    if (value.is_array()) loosen_if_present(schema, {"uniqueItems"});
    if (value.is_object()) loosen_if_present(schema, {"minProperties", "maxProperties", "propertyNames"});
    return true;
  }

  RuleId number(const Schema& schema, bool with_fractions) {
    for (const Json* step : schema.all("multipleOf", &Json::is_number)) {
      *step == 1 ? static_cast<void>(with_fractions = false) : schema.loosen("multipleOf");
    }
    const NumberRange range = schema.range();
    if (range.holds(-1e200) && range.holds(1e200)) return with_fractions ? number_ : integer_;
    return add_number_range(grammar_, range, with_fractions ? kMostDecimals : 0);
  }

  RuleId string(const Schema& schema, Place place) {
    if (place == Place::between_tags) return tagged_.content(schema);
    return grammar_.sequence({quote_, quoted_.content(schema), quote_});
  }

  RuleId bracketed(std::string_view open, RuleId inside, std::string_view close, bool may_be_empty) {
    const RuleId spaced = grammar_.sequence({space_, inside, space_});
    return grammar_.sequence(
        {grammar_.text(open), may_be_empty ? grammar_.optional(spaced) : spaced, grammar_.text(close)});
  }

  RuleId array(const Schema& schema) {
    const Bounds count = schema.bounds("minItems", "maxItems");
    if (count.highest > 1 && std::ranges::any_of(schema.all("uniqueItems"), [](const Json* on) { return *on == true; }))
      schema.loosen("uniqueItems");
    if (count.lowest > count.highest) return grammar_.choice({});
    if (count.highest == 0) return grammar_.text("[]");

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

  // An escape could spell a listed name, so other names have none.
  RuleId other_key(const Schema& schema, const std::vector<std::string>& names, bool in_tags) {
    const bool has_quotes = is_json() && !in_tags;
    if (has_quotes && names.empty()) return rule_for(schema.under("propertyNames"), Place::key);
    loosen_if_present(schema, {"propertyNames"});
    if (!has_quotes) return add_other_name(grammar_, {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}, names);
    const CharacterSet unescaped = CharacterSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}.complement();
    return grammar_.sequence({quote_, add_other_name(grammar_, unescaped, names), quote_});
  }

  RuleId object(const Schema& schema, bool in_tags) {
    const std::vector<std::string> names = schema.member_names();
    const std::set<std::string> required = schema.required();
    const Schema other = schema.member({});
    const bool has_others = other.types() != 0 && (schema.has("additionalProperties") || !schema.has("properties"));
    const Bounds count = schema.bounds("minProperties", "maxProperties");
    const bool may_be_empty = required.empty() && count.lowest == 0;
    if (count.lowest > std::max<size_t>(required.size(), 1)) schema.loosen("minProperties");
    if (count.highest < (has_others ? kUnbounded : names.size())) schema.loosen("maxProperties");
    if (!names.empty()) loosen_if_present(schema, {"propertyNames"});

    // From the last member back: `filled` is at least one member from here on, and `rest` what may follow an earlier.
    const RuleId separator = in_tags ? grammar_.text("") : comma_;
    RuleId filled = grammar_.choice({});
    RuleId rest = grammar_.text("");
    if (has_others) {
      const RuleId one = member(other_key(schema, names, in_tags), other, in_tags);
      rest = grammar_.repeat(grammar_.sequence({separator, one}));
      filled = grammar_.sequence({one, rest});
    }
    for (size_t i = names.size(); i-- > 0;) {
      const std::string& name = names[i];
      const RuleId one =
          member(grammar_.text(in_tags ? name : notation_.write_key(name)), schema.member(name), in_tags);
      const RuleId with_it = grammar_.sequence({one, rest});
      const RuleId after_earlier = grammar_.sequence({separator, with_it});
      filled = required.contains(name) ? with_it : grammar_.choice({with_it, filled});
      rest = required.contains(name) ? after_earlier : grammar_.choice({after_earlier, rest});
    }
    if (!in_tags) return bracketed("{", filled, "}", may_be_empty);
    return may_be_empty ? grammar_.optional(filled) : filled;
  }

  Grammar& grammar_;
  const Notation& notation_;
  StringRules quoted_;
  StringRules tagged_;
  const RuleId quote_;
  const RuleId space_;
  const RuleId comma_;
  const RuleId colon_;
  const RuleId integer_;
  const RuleId number_;
  Rules rules_;
  std::deque<Rules::iterator> unwritten_;
};

}  // namespace

RuleId add_json_schema(Grammar& grammar, const Json& schema, Loosened& loosened) {
  return SchemaWriter(grammar, {}).write({schema, loosened}, SchemaWriter::Place::value);
}

RuleId add_arguments(Grammar& grammar, const Json& schema, const Notation& notation, Loosened& loosened) {
  return SchemaWriter(grammar, notation).write({schema, loosened}, SchemaWriter::Place::arguments);
}

}  // namespace samovar
