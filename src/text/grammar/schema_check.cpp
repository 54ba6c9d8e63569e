#include "text/grammar/schema_check.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/error.h"
#include "text/grammar/schema.h"

namespace samovar {
namespace {

constexpr size_t kLongestPlace = 200;

struct KeywordForm {
  enum class Holds { no_schema, schema, schemas, schema_or_list };

  const char* description;
  bool (*fits)(const Json&);
  Holds holds = Holds::no_schema;
};

bool is_list_of(const Json& value, bool (*fits)(const Json&)) {
  return value.is_array() && std::all_of(value.begin(), value.end(), fits);
}

const std::map<std::string, KeywordForm>& keyword_forms() {
  static const auto kForms = [] {
    using Holds = KeywordForm::Holds;
    std::map<std::string, KeywordForm> forms;
    const auto add = [&](std::initializer_list<const char*> keywords, const KeywordForm& form) {
      for (const char* keyword : keywords) forms.emplace(keyword, form);
    };
    add({"type"},
        {"one of string, number, integer, boolean, null, array and object, or a list of these", [](const Json& value) {
           const auto is_type = [](const Json& name) { return type_named(name) != 0; };
           return is_type(value) || (!value.empty() && is_list_of(value, is_type));
         }});
    add({"minimum", "maximum"}, {"a number", is_any_number});
    add({"exclusiveMinimum", "exclusiveMaximum"},  // booleans in draft 4
        {"a number", [](const Json& value) { return is_any_number(value) || value.is_boolean(); }});
    add({"multipleOf"}, {"a number above 0", [](const Json& value) {
                           return is_any_number(value) && Decimal::shortest(value).is_positive();
                         }});
    add({"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains",
         "maxContains"},
        {"a whole number from 0 up", [](const Json& value) {
           return type_of(value) == json_type::integer && !Decimal::shortest(value).is_negative;
         }});
    add({"pattern", "format", "$ref"}, {"a string", [](const Json& value) { return value.is_string(); }});
    add({"uniqueItems"}, {"true or false", [](const Json& value) { return value.is_boolean(); }});
    add({"enum"}, {"a list", [](const Json& value) { return value.is_array(); }});
    add({"required"}, {"a list of strings", [](const Json& value) {
                         return is_list_of(value, [](const Json& name) { return name.is_string(); });
                       }});
    add({"allOf", "anyOf", "oneOf", "prefixItems"},
        {"a list of schemas", [](const Json& value) { return value.is_array(); }, Holds::schemas});
    add({"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"},
        {"an object of schemas", [](const Json& value) { return value.is_object(); }, Holds::schemas});
    add({"additionalProperties", "additionalItems", "propertyNames", "contains", "not", "if", "then", "else",
         "unevaluatedItems", "unevaluatedProperties"},
        {"a schema", [](const Json&) { return true; }, Holds::schema});
    add({"items"}, {"a schema", [](const Json&) { return true; }, Holds::schema_or_list});
    return forms;
  }();
  return kForms;
}

class SchemaChecker {
 public:
  explicit SchemaChecker(SchemaCheck extent) : checks_all_(extent == SchemaCheck::all_keywords) {}

  void check(const Json& schema) {
    if (!schema.is_object()) {
      if (!schema.is_boolean() && (checks_all_ || place_.empty())) refuse("a schema: an object, true or false");
      return;
    }
    for (const auto& item : schema.items()) {
      const auto form = keyword_forms().find(item.key());
      if (form == keyword_forms().end() || item.value().is_null()) continue;
      place_.push_back(item.key());
      check_keyword(item.value(), form->second);
      place_.pop_back();
    }
  }

 private:
  void check_keyword(const Json& value, const KeywordForm& form) {
    using Holds = KeywordForm::Holds;
    if (!form.fits(value)) {
      // Draft 3 has the type `any`.
      if (checks_all_ || (place_.back() == "type" && value != "any")) refuse(form.description);
      return;
    }
    if (form.holds == Holds::no_schema) return;
    if (form.holds == Holds::schema || (form.holds == Holds::schema_or_list && !value.is_array())) {
      check(value);
      return;
    }
    for (const auto& item : value.items()) {
      place_.push_back(item.key());
      check(item.value());
      place_.pop_back();
    }
  }

  [[noreturn]] void refuse(const char* wanted) const {
    const std::string place = "#" + place_.to_string().substr(0, kLongestPlace);
    fail("The schema is malformed: {} must be {}.", write_json(place), wanted);
  }

  bool checks_all_;
  Json::json_pointer place_;
};

}  // namespace

void check_schema(const Json& schema, SchemaCheck extent) { SchemaChecker(extent).check(schema); }

}  // namespace samovar
