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
    append_with_separator(text, ",", (value.is_object() ? item.key() + ":" : "") + write(item.value()));
  }
  return value.is_object() ? "{" + text + "}" : "[" + text + "]";
}

std::string Notation::write_between_tags(const Json& value) const {
  if (!value.is_string()) return write(value);
  const auto& text = value.get_ref<const std::string&>();
  const bool needs_cdata = tags && tags->has_cdata && text.find_first_of("<&\n") != std::string::npos;
  return needs_cdata ? fmt::format("{}{}{}", kCdataOpen, text, kCdataClose) : text;
}

std::string Notation::write_arguments(const Json& object) const {
  if (!tags) return write(object);
  std::string text;
  for (const auto& item : object.items()) {
    const std::string value = write_between_tags(item.value());
    text += fmt::format("{}{}{}{}{}", tags->key_open, item.key(), tags->key_close, value, tags->value_close);
  }
  return text;
}

}  // namespace samovar
