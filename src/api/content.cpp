#include "api/content.h"

#include <fmt/core.h>

#include <algorithm>

#include "api/picture_parts.h"
#include "base/base64.h"
#include "base/sha256.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace samovar {
namespace {

// Bookkeeping keys, which mean nothing to the model.
constexpr std::string_view kOpaqueKeys[] = {"type",
                                            "id",
                                            "signature",
                                            "fingerprint",
                                            "caller",
                                            "cache_control",
                                            "prompt_cache_breakpoint",
                                            "internal_chat_message_metadata_passthrough"};
constexpr std::string_view kMediaKeys[] = {"image_url", "audio_url", "video_url", "file_data"};

bool is_media_type(std::string_view type) {
  const bool is_item = type.ends_with("_call") || type.ends_with("_output") || type.ends_with("_result");
  const auto names = [&](std::string_view word) { return contains(type, word); };
  return !is_item && (std::ranges::any_of(std::array{"image", "audio", "video", "screenshot", "upload"}, names) ||
                      type == "file" || type == "input_file" || type == "document");
}

std::string placeholder_text(const Fields& reporter, std::string_view type) {
  return fmt::format("[{} omitted: this model {}]", as_identifier(type),
                     reporter.pictures().are_taken ? "cannot read it" : "reads text only");
}

bool is_text_media_type(std::string_view type) {
  return type.starts_with("text/") || type.starts_with("application/json") || type.starts_with("application/xml");
}

std::optional<std::string> text_in_base64(std::string_view data) {
  std::optional<std::string> text = base64_decoded(data);
  return text && !text->empty() && valid_utf8(*text) == *text && text->find('\0') == std::string::npos ? text
                                                                                                       : std::nullopt;
}

bool is_data_url(std::string_view text) {
  return text.starts_with("data:") && text.substr(0, text.find(',')).ends_with(";base64");
}

// Returns a file's content if it is text. It comes as a data URL such as "data:text/plain;base64,SGk=", or as bare
// base64 next to a file name.
std::optional<std::string> text_in_file(const Fields& file) {
  const std::string data = file.text("file_data").value_or("");
  if (!is_data_url(data))
    return lower_cased(file.text("filename").value_or(".pdf")).ends_with(".pdf") ? std::nullopt : text_in_base64(data);
  if (!is_text_media_type(std::string_view(data).substr(data.find(':') + 1))) return {};
  return text_in_base64(std::string_view(data).substr(data.find(',') + 1));
}

// Puts the values of `keys`, such as a title, a source or a file name, on lines before the content.
Content with_heading(const Fields& part, std::initializer_list<std::string_view> keys, Content content) {
  Content whole;
  for (const std::string_view key : keys) whole.add(part.text(key).value_or(""));
  whole.add(std::move(content));
  return whole;
}

// Returns nothing if the document or file is not text.
std::optional<Content> read_text_document(const Fields& part, const std::string& type) {
  std::optional<Content> content;
  if (const auto source = type == "document" ? part.object("source") : std::nullopt) {
    if (is_text_media_type(source->text("media_type").value_or("")) && source->text("type") == "base64")
      content = text_in_base64(source->required_text("data"));
    if (source->text("type") == "text") content = source->required_text("data");
    if (source->text("type") == "content") content = read_content(*source, "content");
    if (content) return with_heading(part, {"title", "context"}, std::move(*content));
    source->ignore_rest();
    return std::nullopt;
  }
  const Fields file = part.object("file").value_or(part);
  file.ignore_rest();
  content = text_in_file(file);
  if (content) return with_heading(file, {"filename"}, std::move(*content));
  return std::nullopt;
}

// Writes JSON as lines of `key: value`.
class LineWriter {
 public:
  explicit LineWriter(const Fields& reporter) : reporter_(reporter) {}

  // Inside a tool call's arguments all keys are the tool's own, so none is skipped as bookkeeping or taken for media.
  void add_members(const Json& object, bool is_in_arguments, std::string& text) const {
    const Json type = object.value("type", Json());
    const bool holds_media = type.is_string() && (type == "base64" || (is_media_type(type.get<std::string>())));
    for (const auto& member : object.items()) {
      const std::string& key = member.key();
      const bool is_opaque =
          std::ranges::count(kOpaqueKeys, key) > 0 || key.ends_with("_id") || key.starts_with("encrypted");
      if (member.value().is_null() || (is_opaque && !is_in_arguments)) continue;
      const bool is_media = (holds_media && key == "data") || (type == "image_generation_call" && key == "result") ||
                            std::ranges::count(kMediaKeys, key) > 0;
      if (is_media && !is_in_arguments) {
        add_placeholder(key, text);
      } else {
        add_value(key, member.value(), is_in_arguments || key == "input" || key == "arguments", text);
      }
    }
  }

 private:
  void add_placeholder(const std::string& key, std::string& text) const {
    reporter_.leave_out(key);
    append_with_separator(text, "\n", placeholder_text(reporter_, key));
  }

  // Every item of a list repeats the list's key, so a long key is truncated to bound the output.
  void add_value(const std::string& key, const Json& value, bool is_in_arguments, std::string& text) const {
    if (value.is_object()) return add_members(value, is_in_arguments, text);
    if (value.is_array() &&
        std::ranges::any_of(value, [](const Json& item) { return item.is_structured() || item.is_string(); })) {
      for (const Json& item : value) add_value(as_identifier(key), item, is_in_arguments, text);
      return;
    }
    const std::string words = value.is_string() ? value.get<std::string>() : write_json(value);
    if (is_data_url(words)) return add_placeholder(key, text);
    append_with_separator(text, "\n", key + ": " + words);
  }

  const Fields& reporter_;
};

// Identifies a media part across requests. Cache markers are excluded, because clients move them in each request.
std::string digest_of_part(const Fields& part) {
  Json bare = part.json();
  bare.erase("cache_control");
  bare.erase("prompt_cache_breakpoint");
  return sha256_of(write_json(bare));
}

}  // namespace

NewMedia NewMedia::in(const Content& content) {
  NewMedia found{.text_size = content.text().size()};
  for (const Part& part : content.parts()) {
    if (part.media) found.parts.push_back(*part.media);
  }
  return found;
}

size_t newest_input(std::span<const Fields> messages) {
  for (size_t i = messages.size(); i-- > 0;) {
    const std::string role = messages[i].text("role").value_or("tool");  // most /v1/responses items have no role
    if (role != "assistant" && role != "system" && role != "developer") return i;
  }
  return messages.size();
}

std::string placeholder_for(const Fields& part, const std::string& type) {
  part.leave_out_whole(type);
  return placeholder_text(part, type);
}

std::string read_unknown(const Fields& object, const std::string& type) {
  object.ignore_rest();
  std::string text = fmt::format("[{}]", as_identifier(type));
  LineWriter(object).add_members(object.json(), false, text);
  return text;
}

Content read_part(const Fields& part) {
  if (part.find("type") == nullptr && part.find("text") == nullptr) {  // raw JSON from a tool
    part.ignore_rest();
    return write_spaced_json(part.json());
  }
  const std::string type = part.text("type").value_or("text");
  if (const Json* citations = part.find("citations"); citations != nullptr && citations->is_object()) {
    if (citations->value("enabled", Json()) == true) part.leave_out("citations");
  }
  if (type == "text" || (type.ends_with("_text") && part.holds_text("text"))) return part.required_text("text");
  if (type == "refusal") return part.required_text("refusal");
  if (type == "tool_reference") return part.required_text("tool_name");
  if (type == "compaction") return part.text("content").value_or("");
  if (type == "encrypted_content") return placeholder_for(part, type);
  if (type == "search_result") return with_heading(part, {"title", "source"}, read_content(part, "content"));
  if (!is_media_type(type)) return read_unknown(part, type);
  if (is_picture_type(type) && part.pictures().are_taken) return read_picture_part(part);
  if (std::optional<Content> document = read_text_document(part, type)) return std::move(*document);
  Media media{as_identifier(type), part.place(), digest_of_part(part)};
  return with_heading(part, {"title", "context", "transcript"}, {placeholder_for(part, type), std::move(media)});
}

Content read_content(const Fields& parent, std::string_view key) {
  const Json* json = parent.find(key);
  if (json == nullptr || json->is_string()) return parent.text(key).value_or("");
  if (json->is_object()) return read_part(parent.required_object(key));
  if (!json->is_array()) parent.refuse(key, "a string or a list of parts");
  Content content;
  for (size_t i = 0; i < json->size(); ++i) {
    const Json& part = (*json)[i];
    content.add(part.is_string() ? Content(part.get<std::string>()) : read_part(parent.item(key, i, part)));
  }
  return content;
}

}  // namespace samovar
