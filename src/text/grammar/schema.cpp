#include "text/grammar/schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/percent_encoding.h"
#include "text/long_integer.h"

namespace samovar {
namespace {

constexpr size_t kMaxSubschemas = 200;
constexpr size_t kMaxComparedBranches = 64;
constexpr size_t kMaxSchemaWork = 5'000'000;  // in look-ups: a few tenths of a second

std::vector<const Json*> values_in_both(const std::vector<const Json*>& left, std::vector<const Json*> right) {
  std::set<std::string> texts;
  for (const Json* value : left) texts.insert(canonical_text(*value));
  std::erase_if(right, [&](const Json* value) { return !texts.contains(canonical_text(*value)); });
  return right;
}

}  // namespace

unsigned type_named(const Json& name) {
  using namespace json_type;
  static const std::map<std::string, unsigned> kTypes{
      {"null", null},     {"boolean", boolean}, {"integer", integer}, {"number", integer | fraction},
      {"string", string}, {"array", array},     {"object", object}};
  const auto found = name.is_string() ? kTypes.find(name.get<std::string>()) : kTypes.end();
  return found == kTypes.end() ? 0 : found->second;
}

unsigned type_of(const Json& value) {
  if (is_long_integer(value)) return json_type::integer;
  if (!value.is_number()) return type_named(value.type_name());
  return std::trunc(value.get<double>()) == value.get<double>() ? json_type::integer : json_type::fraction;
}

std::string canonical_text(const Json& value) {
  if (is_any_number(value)) {
    const Decimal number = Decimal::exact(value);
    return fmt::format("{}.{}e{}", number.is_negative ? "-" : "", number.digits, number.order);
  }
  if (!value.is_structured()) return write_json(value);
  std::vector<std::string> items;
  for (const auto& item : value.items())
    items.push_back((value.is_object() ? write_json(item.key()) : "") + canonical_text(item.value()));
  if (value.is_array()) return fmt::format("[{}]", fmt::join(items, ","));
  std::sort(items.begin(), items.end());
  return fmt::format("{{{}}}", fmt::join(items, ","));
}

Schema::Schema(const Json& root, Loosened& loosened) : root_(&root), loosened_(&loosened) { add(root); }

void Schema::spend(size_t work) const {
  *work_ += work;
  if (*work_ > kMaxSchemaWork) fail("The schema is too large, or has too many combinations of branches. Simplify it.");
}

const Json* Schema::field_of(const Json& object, const std::string& key) const {
  spend(1 + object.size() / 32);  // the keys are searched one by one
  const auto found = object.find(key);
  return found == object.end() ? nullptr : &*found;
}

// Draft 2020 calls the list of leading items prefixItems; earlier drafts call it items.
const Json* Schema::listed_items(const Json& subschema) const {
  for (const Json* list : {field_of(subschema, "prefixItems"), field_of(subschema, "items")}) {
    if (list != nullptr && list->is_array()) return list;
  }
  return nullptr;
}

Schema Schema::unconstrained() const {
  Schema empty = *this;
  empty.subschemas_.clear();
  empty.expanded_unions_.clear();
  return empty;
}

const Json* Schema::resolve(const Json& reference) const {
  if (!reference.is_string() || !reference.get_ref<const std::string&>().starts_with('#')) return nullptr;
  try {
    return &root_->at(Json::json_pointer(percent_decoded(reference.get<std::string>().substr(1))));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

void Schema::add(const Json& subschema) {
  spend(1 + subschemas_.size());
  if (subschema == true || std::ranges::count(subschemas_, &subschema) > 0) return;
  if (!subschema.is_object() && !subschema.is_boolean()) {
    loosen("subschema");
    return;
  }
  if (subschemas_.size() == kMaxSubschemas)
    fail("The schema joins more than {} subschemas in one value.", kMaxSubschemas);
  subschemas_.push_back(&subschema);
  if (const Json* reference = field_of(subschema, "$ref")) {
    const Json* target = resolve(*reference);
    if (target != nullptr) {
      add(*target);
    } else {
      loosen("$ref");
    }
  }
  if (const Json* list = field_of(subschema, "allOf")) {
    for (const Json& more : *list) add(more);
  }
}

std::vector<const Json*> Schema::all(const char* keyword, bool (Json::*is_well_formed)() const noexcept) const {
  std::vector<const Json*> found;
  for (const Json* subschema : subschemas_) {
    const Json* value = field_of(*subschema, keyword);
    if (value == nullptr) continue;
    spend(value->size());
    if (is_well_formed == nullptr || (value->*is_well_formed)()) {
      found.push_back(value);
    } else {
      loosen(keyword);
    }
  }
  return found;
}

// Whether it is evident that no value satisfies both schemas: by type, by value, or by a member that one of them
// requires. False means only that this could not be shown.
bool Schema::is_disjoint_from(const Schema& other, bool looks_at_members) const {
  const unsigned shared_types = types_of_values() & other.types_of_values();
  if (shared_types == 0) return true;
  const auto own_values = values();
  const auto other_values = other.values();
  if (own_values && other_values) return values_in_both(*own_values, *other_values).empty();
  if (shared_types != json_type::object || !looks_at_members) return false;
  std::set<std::string> names = required();
  names.merge(other.required());
  return std::ranges::any_of(
      names, [&](const std::string& name) { return member(name).is_disjoint_from(other.member(name), false); });
}

// A union may have unions as its branches.
bool Schema::leaves_are_disjoint(const Schema& other) const {
  if (is_disjoint_from(other, true)) return true;
  const std::vector<Schema> others = other.leaves();
  return std::ranges::all_of(leaves(), [&](const Schema& leaf) {
    return std::ranges::all_of(others, [&](const Schema& one) { return leaf.is_disjoint_from(one, true); });
  });
}

const Json* Schema::next_union() const {
  for (const char* keyword : {"anyOf", "oneOf"}) {
    for (const Json* list : all(keyword, &Json::is_array)) {
      if (std::ranges::count(expanded_unions_, list) == 0) return list;
    }
  }
  return nullptr;
}

std::vector<Schema> Schema::branches_of(const Json& list) const {
  std::vector<Schema> branches(list.size(), *this);
  for (size_t i = 0; i < list.size(); ++i) {
    branches[i].expanded_unions_.push_back(&list);
    branches[i].add(list[i]);
  }
  return branches;
}

std::optional<std::vector<Schema>> Schema::branches() const {
  const Json* list = next_union();
  if (list == nullptr) return {};
  std::vector<Schema> branches = branches_of(*list);
  if (std::ranges::count(all("oneOf"), list) == 0) return branches;
  for (auto branch = branches.begin(); branch != branches.end() && !has_loosened("oneOf"); ++branch) {
    const auto is_disjoint = [&](const Schema& earlier) { return branch->leaves_are_disjoint(earlier); };
    if (branches.size() > kMaxComparedBranches || !std::all_of(branches.begin(), branch, is_disjoint)) loosen("oneOf");
  }
  return branches;
}

unsigned Schema::types() const {
  if (std::ranges::any_of(subschemas_, [](const Json* subschema) { return subschema->is_boolean(); })) return 0;
  unsigned allowed = json_type::any;
  for (const Json* names : all("type")) {
    unsigned named = 0;
    for (const Json& name : *names) named |= type_named(name);
    if (named != 0) {
      allowed &= named;
    } else {
      loosen("type");
    }
  }
  return allowed;
}

unsigned Schema::types_of_values() const {
  const auto listed = values();
  if (!listed) return types();
  unsigned found = 0;
  for (const Json* value : *listed) found |= type_of(*value);
  return found & types();
}

std::vector<Schema> Schema::leaves() const {
  std::vector<Schema> found;
  std::vector<Schema> open{*this};
  for (size_t next = 0; next < open.size(); ++next) {
    if (next > kMaxComparedBranches) return {*this};
    if (const Json* list = open[next].next_union()) {
      std::ranges::move(open[next].branches_of(*list), std::back_inserter(open));
    } else {
      found.push_back(open[next]);
    }
  }
  return found;
}

unsigned Schema::types_of_member(const std::string& name) const {
  unsigned listed = 0;  // a branch that lists the member takes precedence over one that merely allows it
  unsigned allowed = 0;
  for (const Schema& object : leaves()) {
    unsigned& found = std::ranges::count(object.member_names(), name) > 0 ? listed : allowed;
    for (const Schema& value : object.member(name).leaves()) found |= value.types_of_values();
  }
  return listed != 0 ? listed : allowed;
}

std::optional<std::vector<const Json*>> Schema::values() const {
  std::optional<std::vector<const Json*>> allowed;
  const auto narrow = [&](const std::vector<const Json*>& list) {
    allowed = allowed ? values_in_both(*allowed, list) : list;
  };
  for (const Json* value : all("const")) narrow({value});
  for (const Json* list : all("enum", &Json::is_array)) {
    std::vector<const Json*> listed;
    for (const Json& value : *list) listed.push_back(&value);
    narrow(listed);
  }
  return allowed;
}

std::vector<const Json*> Schema::numbers(const char* keyword) const {
  std::vector<const Json*> found = all(keyword);
  if (std::erase_if(found, [](const Json* value) { return !is_any_number(*value); }) > 0) loosen(keyword);
  for (const Json* value : found) spend(is_long_integer(*value) ? value->get_binary().size() : 0);
  return found;
}

NumberRange Schema::range() const {
  NumberRange range;
  for (const Json* value : numbers("minimum")) range.raise_lower({Decimal::exact(*value)});
  for (const Json* value : numbers("exclusiveMinimum")) range.raise_lower({Decimal::exact(*value), true});
  for (const Json* value : numbers("maximum")) range.reduce_upper({Decimal::exact(*value)});
  for (const Json* value : numbers("exclusiveMaximum")) range.reduce_upper({Decimal::exact(*value), true});
  return range;
}

Bounds Schema::bounds(const char* lowest_keyword, const char* highest_keyword) const {
  const auto count = [](const Json* value) {
    return static_cast<uint32_t>(std::clamp<double>(Decimal::shortest(*value).nearest_double(), 0, kUnbounded));
  };
  Bounds bounds;
  for (const Json* value : numbers(lowest_keyword)) bounds.lowest = std::max(bounds.lowest, count(value));
  for (const Json* value : numbers(highest_keyword)) bounds.highest = std::min(bounds.highest, count(value));
  return bounds;
}

std::set<std::string> Schema::required() const {
  std::set<std::string> names;
  for (const Json* list : all("required", &Json::is_array)) {
    for (const Json& name : *list) {
      if (name.is_string()) {
        names.insert(name.get<std::string>());
      } else {
        loosen("required");
      }
    }
  }
  return names;
}

std::vector<std::string> Schema::member_names() const {
  std::vector<std::string> names;
  std::set<std::string> seen;
  const auto note = [&](const std::string& name) {
    if (seen.insert(name).second) names.push_back(name);
  };
  for (const Json* properties : all("properties", &Json::is_object)) {
    for (const auto& property : properties->items()) note(property.key());
  }
  std::ranges::for_each(required(), note);
  return names;
}

Schema Schema::member(const std::optional<std::string>& name, const std::set<std::string>* patterns) const {
  Schema inner = unconstrained();
  for (const Json* subschema : subschemas_) {
    const Json* properties = name ? field_of(*subschema, "properties") : nullptr;
    const Json* listed = properties != nullptr ? field_of(*properties, *name) : nullptr;
    if (listed != nullptr) inner.add(*listed);
    const Json* by_pattern = field_of(*subschema, "patternProperties");
    if (by_pattern != nullptr && patterns == nullptr) continue;  // the name may match a pattern
    bool is_additional = listed == nullptr;
    if (by_pattern != nullptr) {
      for (const std::string& pattern : *patterns) {
        const Json* matched = field_of(*by_pattern, pattern);
        if (matched != nullptr) inner.add(*matched);
        is_additional &= matched == nullptr;
      }
    }
    if (const Json* others = is_additional ? field_of(*subschema, "additionalProperties") : nullptr) inner.add(*others);
  }
  return inner;
}

std::set<std::string> Schema::member_patterns() const {
  std::set<std::string> patterns;
  for (const Json* by_pattern : all("patternProperties", &Json::is_object)) {
    for (const auto& item : by_pattern->items()) patterns.insert(item.key());
  }
  return patterns;
}

size_t Schema::listed_item_count() const {
  size_t count = 0;
  for (const Json* subschema : subschemas_) {
    if (const Json* list = listed_items(*subschema)) count = std::max(count, list->size());
  }
  return count;
}

Schema Schema::item(size_t index) const {
  Schema inner = unconstrained();
  for (const Json* subschema : subschemas_) {
    const Json* list = listed_items(*subschema);
    const Json* others = field_of(*subschema, "items");
    if (list != nullptr && list == others) others = field_of(*subschema, "additionalItems");
    if (const Json* found = list != nullptr && index < list->size() ? &(*list)[index] : others) inner.add(*found);
  }
  return inner;
}

Schema Schema::subschema_of(const char* keyword) const {
  Schema inner = unconstrained();
  for (const Json* subschema : all(keyword)) inner.add(*subschema);
  return inner;
}

}  // namespace samovar
