#include "text/grammar/notation.h"

#include <fmt/core.h>

#include "base/strings.h"

namespace samovar {

std::string Notation::write(const Json& value) const {
  if (is_json()) return write_spaced_json(value);
  if (value.is_string()) return fmt::format("{0}{1}{0}", quote, value.get<std::string>());
  if (!value.is_structured()) return write_json(value);
  std::string text;
  for (const auto& item : value.items()) {
    append_apart(text, ",", (value.is_object() ? item.key() + ":" : "") + write(item.value()));
  }
  return value.is_object() ? "{" + text + "}" : "[" + text + "]";
}

std::string Notation::write_arguments(const Json& object) const {
  if (!tags) return write(object);
  std::string text;
  for (const auto& item : object.items()) {
    const std::string value = item.value().is_string() ? item.value().get<std::string>() : write(item.value());
    text += fmt::format("{}{}{}{}{}", tags->key_open, item.key(), tags->key_close, value, tags->value_close);
  }
  return text;
}

}  // namespace samovar
