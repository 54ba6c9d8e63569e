#include "server/slot_file.h"

#include <algorithm>

#include "api/http_error.h"
#include "api/request_fields.h"
#include "base/log.h"
#include "base/sha256.h"
#include "text/json.h"

namespace samovar::server {
namespace {

constexpr std::string_view kSlotHead = "samovar slot 1\n";
constexpr std::string_view kHeadOfAnyVersion = "samovar slot ";
constexpr std::string_view kLlamaServerHead = "qsgg";
constexpr size_t kLongestSlotName = 200;
constexpr size_t kLargestSlotFile = 256 * kMiB;

// The digest of the tokens' text, which reveals a file that was saved with another vocabulary.
std::string text_digest_of(std::span<const TokenId> tokens, const Tokenizer& tokenizer) {
  return sha256_of(text_of(tokens, tokenizer));
}

}  // namespace

SlotFile::SlotFile(const std::filesystem::path& folder, const std::string& name, const disk::Secret& secret,
                   const disk::Tenant& tenant)
    : path_(folder / name), secret_(secret.derived("slots")), context_(std::string(kSlotHead) + tenant.identity) {
  const auto is_odd = [](unsigned char letter) { return letter < ' ' || letter == '/' || letter == '\\'; };
  if (name.empty() || name.size() > kLongestSlotName || name.starts_with('.') || std::ranges::any_of(name, is_odd))
    fail("filename must be a file's name of up to {} bytes, with no folder and no dot at its start.", kLongestSlotName);
}

std::optional<std::string> SlotFile::read_bytes() const {
  if (std::error_code ignored; exists(path_, ignored) && !is_regular_file(path_, ignored))
    throw HttpError(409, "Something that is no file has that name. Choose another.");
  try {
    const std::optional<std::string> start = read_file_start(path_, kSlotHead.size());
    return start == kSlotHead ? read_file_start(path_, kLargestSlotFile) : start;
  } catch (const Error& error) {
    log_line(LogLevel::error, error.what());
    throw HttpError(500, "The slot's file cannot be read. The server's log says why.");
  }
}

std::optional<std::string> SlotFile::decrypted(const std::string& bytes) const {
  return bytes.starts_with(kSlotHead) ? secret_.opened(bytes.substr(kSlotHead.size()), context_) : std::nullopt;
}

void SlotFile::check_replaceable() const {
  const std::string bytes = read_bytes().value_or("");
  if (bytes.empty() || bytes.starts_with(kLlamaServerHead) || decrypted(bytes)) return;
  throw HttpError(
      409,
      "A file of that name exists, and is not a slot that this tenant saved with this cache key. Choose another name.");
}

size_t SlotFile::write(const SlotText& text, const Tokenizer& tokenizer) const {
  const Json json{{"salt", text.salt},
                  {"tokens", text.tokens},
                  {"stops", text.resume_points},
                  {"text_sha256", text_digest_of(text.tokens, tokenizer)}};
  const std::string bytes = std::string(kSlotHead) + secret_.sealed(write_json(json), context_);
  check_replaceable();
  try {
    make_private_folders(path_.parent_path());
    write_private_file(path_, bytes, {.is_durable = true});
  } catch (const Error& error) {
    log_line(LogLevel::error, error.what());
    throw HttpError(500, "The slot's file cannot be written. The server's log says why.");
  }
  return bytes.size();
}

SlotFile::Content SlotFile::read(const Tokenizer& tokenizer) const {
  const std::optional<std::string> bytes = read_bytes();
  if (!bytes) fail("No slot has been saved under that name.");
  if (bytes->starts_with(kLlamaServerHead))
    fail("llama-server saved that slot, and it cannot be read here. Send its prompt, and save it again.");
  if (bytes->starts_with(kHeadOfAnyVersion) && bytes->size() >= kSlotHead.size() && !bytes->starts_with(kSlotHead))
    fail("A later release saved that slot.");
  const std::optional<std::string> content = decrypted(*bytes);
  if (!content) fail("That file is damaged, or is not a slot that this tenant saved with this cache key.");
  const Json json = Json::parse(*content);
  SlotText text{json.at("salt"), json.at("tokens"), json.at("stops")};
  if (text_digest_of(text.tokens, tokenizer) != json.at("text_sha256"))
    fail("That slot was saved by a model with another vocabulary.");
  return {std::move(text), bytes->size()};
}

}  // namespace samovar::server
