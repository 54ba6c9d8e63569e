// A view of the constraints that a JSON schema puts on one value: all subschemas that must hold for it, with $ref and
// allOf resolved. The schema compiler and the tool-call parser both query schemas through it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/number_range.h"
#include "text/json.h"

namespace samovar {

// Sets of JSON types, as bit masks. `fraction` is a number that is not an integer.
namespace json_type {
enum : unsigned { null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64, any = 127 };
}

unsigned type_of(const Json& value);
unsigned type_named(const Json& name);  // 0 if `name` is not a type's name

// A text that is the same for values that JSON Schema takes as equal, such as 1 and 1.0, and differs for all others.
std::string canonical_text(const Json& value);

class Schema {
 public:
  // `root` and `loosened` must outlive this Schema and all that are derived from it. A keyword with a malformed value
  // is added to `loosened`. Any method throws once the work on one root, which grows with the combinations of branches,
  // passes its limit.
  Schema(const Json& root, Loosened& loosened);

  // One Schema for each branch of the first anyOf or oneOf that is not expanded yet, or nullopt if there is none.
  std::optional<std::vector<Schema>> branches() const;
  // Expands all unions recursively. Returns just this schema if that gives too many branches.
  std::vector<Schema> leaves() const;

  unsigned types() const;
  unsigned types_of_member(const std::string& name) const;      // over all branches of this schema and the member's
  std::optional<std::vector<const Json*>> values() const;       // what enum and const allow, if either is present
  std::vector<const Json*> numbers(const char* keyword) const;  // the keyword's numeric values
  NumberRange range() const;
  Bounds bounds(const char* lowest_keyword, const char* highest_keyword) const;

  std::vector<std::string> member_names() const;  // the names in `properties`, and then other required ones
  std::set<std::string> required() const;
  // The schema of the member `name`, or of an unlisted member if there is no name. `patterns` are the keys of
  // patternProperties that the name matches, or null if that is unknown.
  Schema member(const std::optional<std::string>& name, const std::set<std::string>* patterns = nullptr) const;
  std::set<std::string> member_patterns() const;
  size_t listed_item_count() const;
  Schema item(size_t index) const;
  Schema subschema_of(const char* keyword) const;  // the value of a keyword such as propertyNames

  // The keyword's value in each subschema that has it. A value that fails `is_well_formed` is left out, and the keyword
  // is loosened.
  std::vector<const Json*> all(const char* keyword, bool (Json::*is_well_formed)() const noexcept = nullptr) const;
  bool has(const char* keyword) const { return !all(keyword).empty(); }
  void loosen(const char* keyword) const { loosened_->insert(keyword); }

  bool has_loosened(const char* keyword) const { return loosened_->contains(keyword); }  // anywhere in the root

  bool operator<(const Schema& other) const {
    return std::tie(subschemas_, expanded_unions_) < std::tie(other.subschemas_, other.expanded_unions_);
  }

 private:
  void add(const Json& subschema);
  const Json* resolve(const Json& reference) const;
  Schema unconstrained() const;
  unsigned types_of_values() const;
  const Json* field_of(const Json& object, const std::string& key) const;
  const Json* listed_items(const Json& subschema) const;
  void spend(size_t work) const;
  bool is_disjoint_from(const Schema& other, bool looks_at_members) const;
  bool leaves_are_disjoint(const Schema& other) const;
  const Json* next_union() const;
  std::vector<Schema> branches_of(const Json& list) const;

  const Json* root_;
  Loosened* loosened_;
  std::shared_ptr<size_t> work_ = std::make_shared<size_t>();  // shared by all Schemas of one root
  std::vector<const Json*> subschemas_;
  std::vector<const Json*> expanded_unions_;  // the anyOf and oneOf lists that have one branch in subschemas_
};

}  // namespace samovar
