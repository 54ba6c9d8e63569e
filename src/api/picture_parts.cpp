#include "api/picture_parts.h"

#include "base/base64.h"
#include "base/strings.h"
#include "service/picture_prompt.h"

namespace samovar {
namespace {

constexpr size_t kLongestScheme = 16;

std::string file_in_base64(std::string_view data) {
  std::optional<std::string> bytes = base64_decoded(data);
  if (!bytes) fail("Its data is not valid base64.");
  return std::move(*bytes);
}

// A data URL's media type is passed over: clients often state a wrong one, and the file itself tells its format.
std::string file_at(std::string_view source, const UrlReader& read_url) {
  const std::string start = lower_cased(source.substr(0, kLongestScheme));
  if (start.starts_with("data:")) {
    const size_t comma = source.find(',');
    if (comma == std::string_view::npos || !source.substr(0, comma).ends_with(";base64"))
      fail("A data URL must begin like data:image/png;base64, and go on with the file.");
    return file_in_base64(source.substr(comma + 1));
  }
  if (!contains(start, ":")) return file_in_base64(source);
  if (!read_url) fail("No URL is fetched here. Send the picture as base64, in a data URL.");
  return read_url(std::string(source));
}

// Unlike Fields::text(), this does not copy megabytes.
std::optional<std::string_view> first_text_of(const Fields& fields, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (fields.holds_text(key)) return fields.find(key)->get_ref<const std::string&>();
  }
  return std::nullopt;
}

// The size of a picture is the model's setting, and not a request's.
void read_detail(const Fields& fields) {
  if (fields.text("detail") == "low") fields.leave_out("detail");
}

}  // namespace

bool is_picture_type(std::string_view type) {
  return type == "image_url" || type == "input_image" || type == "image" || type == "computer_screenshot";
}

std::string add_picture(const Fields& reporter, std::string_view source, const std::string& place) {
  RequestPictures& pictures = reporter.pictures();
  if (++pictures.count > kMaxPicturesInRequest)
    fail("A request may have {} pictures. Send fewer.", kMaxPicturesInRequest);
  try {
    return pictures.files.add(file_at(source, pictures.read_url), place);
  } catch (const Error& error) {
    refuse_picture(place, error);
  }
}

// Chat completions have the picture in the object `image_url`, and Anthropic in `source`. In Responses, and in the
// results of MCP tools, the part itself has it.
Content read_picture_part(const Fields& part) {
  const std::optional<Fields> inner = part.holds_text("image_url")
                                          ? std::nullopt
                                          : part.object(part.find("source") != nullptr ? "source" : "image_url");
  const Fields& holder = inner ? *inner : part;
  read_detail(holder);
  holder.ignore({"type", "media_type", "mimeType"});
  const std::optional<std::string_view> source = first_text_of(holder, {"url", "image_url", "data", "image"});
  if (!source) {
    fail("'{}' holds no picture. Send its file as base64{}.", part.place(),
         holder.find("file_id") != nullptr ? ", since samovar stores no files" : "");
  }
  return Content::of_picture(add_picture(part, *source, part.place()));
}

}  // namespace samovar
