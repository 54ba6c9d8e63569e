#include "text/chat/template_variables.h"

#include <algorithm>

#include "base/error.h"
#include "text/json.h"
#include "text/long_integer.h"

namespace samovar {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Origin;
using jinja::Value;

constexpr std::string_view kUsualRoles[] = {"system", "developer", "user",    "assistant",  "model",
                                            "tool",   "function",  "ipython", "observation"};

Value marked(std::string_view text) { return Value::string(text, Origin::message); }

Value from_json(const Json& json, size_t depth = 0) {
  if (depth > kDeepestJson) fail("The conversation's JSON nests more than {} deep.", kDeepestJson);
  if (json.is_string()) return marked(json.get_ref<const std::string&>());
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_float()) return Value::real(json.get<double>());
  if (is_long_integer(json) || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
    return Value::long_integer(with_rounded_integers(json).get<double>(), write_json(json));
  }
  if (json.is_number()) return Value::integer(json.get<int64_t>());
  if (json.is_array()) {
    List list;
    for (const Json& item : json) list.push(from_json(item, depth + 1));
    return Value(std::move(list));
  }
  if (!json.is_object()) return Value::none();
  Dict dict;
  for (const auto& field : json.items()) dict.set(marked(field.key()), from_json(field.value(), depth + 1));
  return Value(std::move(dict));
}

// Templates read a message's reasoning under different names, and transformers fills in the two common ones.
const Json* reasoning_of(const Json& message) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const auto found = message.find(name);
    if (found != message.end() && !found->is_null()) return &*found;
  }
  return nullptr;
}

Value message_from_json(const Json& message, size_t number) {
  if (!message.is_object()) fail("Message {} of the conversation should be an object with a role.", number);
  const Json* reasoning = reasoning_of(message);
  Dict fields;
  if (reasoning != nullptr) fields.set(marked("thinking"), from_json(*reasoning));
  for (const auto& field : message.items()) {
    if (field.value().is_null()) continue;
    Value value = from_json(field.value());
    if (field.key() == "role" && value.is_string() && std::ranges::count(kUsualRoles, value.bytes()) > 0) {
      value = Value::string(value.bytes());
    }
    fields.set(marked(field.key()), std::move(value));
  }
  if (reasoning != nullptr) fields.set(marked("reasoning_content"), from_json(*reasoning));
  return Value(std::move(fields));
}

bool is_given(const Json* json) { return json != nullptr && !json->is_null(); }

}  // namespace

Dict conversation_variables(const ChatInput& input) {
  if (!input.messages.is_array() || input.messages.empty())
    fail("A conversation needs a list of at least one message.");
  if (is_given(input.tools) && !input.tools->is_array() && !input.tools->is_string())
    fail("A conversation's tools should be a list of JSON schemas.");
  Dict variables;
  variables.set(Value::string("documents"), Value::none());
  if (is_given(input.variables)) {
    if (!input.variables->is_object()) fail("A chat template's variables should be a JSON object.");
    for (const auto& field : input.variables->items()) {
      if (field.key() == "messages" || field.key() == "tools" || field.key() == "add_generation_prompt") {
        fail("'{}' is part of the conversation, and cannot be given as a chat template's variable.", field.key());
      }
      variables.set(Value::string(field.key()), from_json(field.value()));
    }
  }
  List messages;
  for (const Json& message : input.messages) messages.push(message_from_json(message, messages.size() + 1));
  variables.set(Value::string("messages"), Value(std::move(messages)));
  variables.set(Value::string("tools"), is_given(input.tools) ? from_json(*input.tools) : Value::none());
  variables.set(Value::string("add_generation_prompt"), Value::boolean(input.add_generation_prompt));
  return variables;
}

Dict conversation_variables(std::span<const ChatMessage> messages, bool add_generation_prompt) {
  Json list = Json::array();
  for (const ChatMessage& message : messages) list.push_back({{"role", message.role}, {"content", message.content}});
  return conversation_variables({.messages = list, .add_generation_prompt = add_generation_prompt});
}

}  // namespace samovar
