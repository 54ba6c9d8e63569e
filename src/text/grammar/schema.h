// What a JSON schema asks of one value: the subschemas that must all hold there, with $ref and allOf followed.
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

// Sets of JSON types, as bits.
namespace json_type {
enum : unsigned { null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64, any = 127 };
}

unsigned type_of(const Json& value);
unsigned type_named(const Json& name);  // 0 if it names none

// A text that is the same for values that JSON Schema takes as equal, such as 1 and 1.0, and differs for all others.
std::string identity_of(const Json& value);

class Schema {
 public:
  // Both must outlive the schema and all that come from it. A keyword with a malformed value counts as loosened.
  // Any method throws once the branches have multiplied beyond what can be followed.
  Schema(const Json& root, Loosened& loosened);

  // One for each branch of the first anyOf or oneOf that is still open. Nothing if none is.
  std::optional<std::vector<Schema>> branches() const;
  std::vector<Schema> leaves() const;  // the branches of all branches, or the schema itself if they are many

  unsigned types() const;
  unsigned types_of_member(const std::string& name) const;      // in any branch, of this schema and of the member's
  std::optional<std::vector<const Json*>> values() const;       // that enum and const allow
  std::vector<const Json*> numbers(const char* keyword) const;  // the keyword's values
  NumberRange range() const;
  Bounds bounds(const char* lowest_keyword, const char* highest_keyword) const;

  std::vector<std::string> member_names() const;  // those listed, and then the others that are required
  std::set<std::string> required() const;
  // Without a name, one that is not listed. `patterns` are those of patternProperties that it matches, if that is
  // known.
  Schema member(const std::optional<std::string>& name, const std::set<std::string>* patterns = nullptr) const;
  std::set<std::string> member_patterns() const;
  size_t listed_item_count() const;
  Schema item(size_t index) const;
  Schema under(const char* keyword) const;

  // The values that a keyword has, if they pass the test.
  std::vector<const Json*> all(const char* keyword, bool (Json::*is_well_formed)() const noexcept = nullptr) const;
  bool has(const char* keyword) const { return !all(keyword).empty(); }
  void loosen(const char* keyword) const { loosened_->insert(keyword); }

  bool has_loosened(const char* keyword) const { return loosened_->contains(keyword); }  // here or elsewhere

  bool operator<(const Schema& other) const {
    return std::tie(parts_, chosen_) < std::tie(other.parts_, other.chosen_);
  }

 private:
  void add(const Json& part);
  const Json* resolve(const Json& reference) const;
  Schema unconstrained() const;
  unsigned types_of_values() const;
  const Json* field_of(const Json& object, const std::string& key) const;
  const Json* listed_items(const Json& part) const;
  void spend(size_t work) const;
  bool excludes(const Schema& other, bool looks_at_members) const;
  bool leaves_exclude(const Schema& other) const;
  const Json* open_list() const;
  std::vector<Schema> branches_of(const Json& list) const;

  const Json* root_;
  Loosened* loosened_;
  std::shared_ptr<size_t> work_ = std::make_shared<size_t>();  // of all that come from one root
  std::vector<const Json*> parts_;
  std::vector<const Json*> chosen_;  // the lists of branches of which one is among the parts
};

}  // namespace samovar
