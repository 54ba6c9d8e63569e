#include "text/reply/declared_tool.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "text/grammar/schema.h"

namespace samovar {
namespace {

// The characters that end a namespace prefix. `__` does not: it joins the parts of one name, which may be that of a
// tool that is not loaded.
constexpr std::string_view kPrefixEnds = ".:/";

template <class Answer, class Question>
Answer query_schema(const Tool* tool, Answer otherwise, const Question& question) {
  try {
    Loosened ignored;
    return tool == nullptr ? otherwise : question(Schema(tool->parameters, ignored));
  } catch (const Error&) {
    return otherwise;
  }
}

// `files.write`, `files::write` and `files__write` all become `files_write`.
std::string with_normalized_separators(std::string_view name) {
  std::string plain;
  for (const char byte : name) {
    const bool is_separator = byte == '_' || contains(kPrefixEnds, {&byte, 1});
    if (!is_separator || !plain.ends_with('_')) plain += is_separator ? '_' : byte;
  }
  return plain;
}

// Drops prefixes one by one, until the rest is a tool's name.
const Tool* resolve_tool(std::span<const Tool> tools, std::string_view name) {
  while (true) {
    if (const auto exact = std::ranges::find(tools, name, &Tool::name); exact != tools.end()) return &*exact;
    const size_t prefix = name.find_first_of(kPrefixEnds);
    if (prefix == std::string_view::npos) return nullptr;
    const std::string plain = with_normalized_separators(name);
    const auto is_alike = [&](const Tool& tool) { return with_normalized_separators(tool.name) == plain; };
    if (const auto count = std::ranges::count_if(tools, is_alike); count > 0) {
      return count == 1 ? &*std::ranges::find_if(tools, is_alike) : nullptr;
    }
    name.remove_prefix(prefix + 1);
  }
}

std::set<std::string> keys_in(const Schema& schema) {
  std::set<std::string> keys;
  for (const Schema& branch : schema.leaves()) {
    for (std::string& key : branch.member_names()) keys.insert(std::move(key));
  }
  return keys;
}

// `wanted_above` holds the keys that the enclosing objects' schemas list, and that those objects lack.
bool is_misplaced(const Json& value, const Schema& schema, const std::set<std::string>& wanted_above) {
  if (!value.is_structured()) return false;
  const std::set<std::string> listed = keys_in(schema);
  std::set<std::string> wanted = wanted_above;
  for (const std::string& key : listed) {
    if (!value.contains(key)) wanted.insert(key);
  }
  size_t index = 0;
  const std::vector<Schema> branches = schema.leaves();
  for (const auto& item : value.items()) {
    const bool is_unlisted = value.is_object() && !listed.contains(item.key());
    if (is_unlisted && (!listed.empty() || wanted_above.contains(item.key()))) return true;
    const auto is_misplaced_in = [&](const Schema& branch) {
      if ((branch.types() & type_of(value)) == 0) return true;
      return is_misplaced(item.value(), value.is_object() ? branch.member(item.key()) : branch.item(index), wanted);
    };
    if (item.value().is_structured() && std::ranges::all_of(branches, is_misplaced_in)) return true;
    ++index;
  }
  return false;
}

}  // namespace

DeclaredTool::DeclaredTool(std::span<const Tool> tools, std::string_view name)
    : tool_(name.size() > kLongestName ? nullptr : resolve_tool(tools, name)),
      name_(tool_ == nullptr ? name : tool_->name),
      keys_(query_schema(tool_, std::set<std::string>{}, keys_in)) {}

unsigned DeclaredTool::types_of(const std::string& key) const {
  return query_schema<unsigned>(tool_, json_type::any,
                                [&](const Schema& schema) { return schema.types_of_member(key); });
}

bool DeclaredTool::has_all_required(const Json& arguments) const {
  return query_schema(tool_, true, [&](const Schema& schema) {
    return std::ranges::all_of(schema.required(), [&](const std::string& key) { return arguments.contains(key); });
  });
}

bool DeclaredTool::has_misplaced_member(const Json& arguments) const {
  if (std::none_of(arguments.begin(), arguments.end(), [](const Json& value) { return value.is_structured(); })) {
    return false;
  }
  return query_schema(tool_, false, [&](const Schema& schema) { return is_misplaced(arguments, schema, {}); });
}

}  // namespace samovar
