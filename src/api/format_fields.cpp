#include "api/format_fields.h"

#include <cctype>

#include "base/error.h"

namespace samovar {
namespace {

AnswerFormat any_object_format() { return {.source = {{"type", "object"}}}; }

bool is_any_object(const AnswerFormat& format) { return format.source == any_object_format().source; }

std::string pattern_of_choices(const std::vector<std::string>& choices) {
  std::string pattern;
  for (const std::string& choice : choices) {
    for (const char letter : choice) {
      const auto byte = static_cast<unsigned char>(letter);
      pattern += byte < 0x80 && std::isalnum(byte) == 0 ? fmt::format("\\x{:02x}", byte) : std::string(1, letter);
    }
    pattern += '|';
  }
  pattern.pop_back();
  return pattern;
}

// vLLM also takes a schema as JSON text.
void read_schema_field(const Fields& parent, const std::string& key, GenerationRequest& request) {
  if (parent.holds_text(key)) {
    return set_format(request,
                      AnswerFormat{.source = parse_json(parent.required_text(key), "'" + parent.place_of(key) + "'")});
  }
  if (const Json* schema = parent.whole_object(key)) set_format(request, AnswerFormat{.source = *schema});
}

void read_source_fields(const Fields& parent, const std::string& prefix, GenerationRequest& request) {
  for (const auto& [key, kind] :
       {std::pair("grammar", AnswerFormat::Kind::gbnf), {"regex", AnswerFormat::Kind::regex}}) {
    if (const auto source = parent.text(prefix + key); source && !source->empty())
      set_format(request, AnswerFormat{kind, *source});
  }
}

// vLLM's fields, which are either inside `structured_outputs`, or at the top level with the prefix "guided_".
void read_structured_outputs(const Fields& parent, const std::string& prefix, GenerationRequest& request) {
  read_source_fields(parent, prefix, request);
  read_schema_field(parent, prefix + "json", request);
  if (const auto choices = parent.texts(prefix + "choice")) {
    if (choices->empty()) parent.refuse(prefix + "choice", "a list of at least one string");
    set_format(request, AnswerFormat{AnswerFormat::Kind::regex, pattern_of_choices(*choices)});
  }
  if (parent.flag(prefix + "json_object") == true) set_format(request, any_object_format());
}

}  // namespace

void read_format_fields(const Fields& body, GenerationRequest& request) {
  read_source_fields(body, "", request);
  read_schema_field(body, "json_schema", request);
  read_structured_outputs(body, "guided_", request);
  if (const auto outputs = body.object("structured_outputs")) {
    read_structured_outputs(*outputs, "", request);
    for (const char* key :
         {"structural_tag", "whitespace_pattern", "disable_any_whitespace", "disable_additional_properties"}) {
      if (const Json* value = outputs->find(key); value != nullptr && *value != false)
        outputs->refuse(key, "left out: use 'grammar'");
    }
  }
  if (const auto format = body.object("response_format")) set_format(request, read_format(*format));
}

std::optional<AnswerFormat> read_format(const Fields& format, bool is_strict_by_default) {
  const std::string type = format.one_of("type", {"text", "json_object", "json_schema"}).value_or("text");
  if (type == "text") return {};
  const Fields inner = format.object("json_schema").value_or(format);
  inner.ignore({"name", "description"});  // mere labels: no chat template shows a response format
  const Json* schema = inner.find("schema");
  if (schema != nullptr && !schema->is_object() && !schema->is_boolean()) inner.refuse("schema", "a JSON schema");
  if (schema == nullptr && inner.place() == format.place() && type == "json_schema")
    format.refuse("json_schema", "given");
  return AnswerFormat{.source = schema != nullptr && !schema->empty() ? *schema : any_object_format().source,
                      .strict = inner.flag("strict").value_or(format.flag("strict").value_or(is_strict_by_default))};
}

void set_format(GenerationRequest& request, std::optional<AnswerFormat> format) {
  if (!format || (request.format && is_any_object(*format))) return;
  if (request.format && !is_any_object(*request.format) && request.format->source != format->source)
    fail("The request names two formats. Keep one of its grammar, regex and schema.");
  request.format = std::move(format);
}

}  // namespace samovar
