// The functions of samovar.h. Each runs inside guarded(), which turns what is thrown into a status.
#include <samovar.h>

#include <array>
#include <mutex>
#include <new>

#include "base/log.h"
#include "base/remedy.h"
#include "base/utf8.h"
#include "library/arguments.h"
#include "library/handles.h"
#include "library/json_requests.h"
#include "library/requests.h"
#include "library/scoped_c_locale.h"

namespace samovar::library {
namespace {

constexpr const char* kOutOfMemory = "The system is out of memory. Use a smaller model or context.";

thread_local std::string last_message;
thread_local const char* last_error = "";

samovar_status failure(samovar_status status, const char* message) noexcept {
  try {
    last_message = valid_utf8(escape_controls(message));
    last_error = last_message.c_str();
  } catch (const std::bad_alloc&) {
    last_error = kOutOfMemory;
  }
  return status;
}

void initialize() {
  static std::once_flag once;
  std::call_once(once, [] {
    is_called_as_library = true;
    set_log_level(LogLevel::warning);
  });
}

template <class Work>
samovar_status guarded(const Work& work) noexcept {
  try {
    initialize();
    work();
    return SAMOVAR_OK;
  } catch (const StatusError& error) {
    return failure(error.status, error.what());
  } catch (const std::bad_alloc&) {
    return failure(SAMOVAR_OUT_OF_MEMORY, kOutOfMemory);
  } catch (const std::exception& error) {
    return failure(SAMOVAR_FAILED, error.what());
  } catch (...) {
    return failure(SAMOVAR_FAILED, "A callback threw an exception.");
  }
}

void require_room(size_t needed, size_t capacity, std::string_view name) {
  if (needed <= capacity) return;
  throw StatusError(SAMOVAR_BUFFER_TOO_SMALL,
                    fmt::format("'{}' needs room for {} values, but 'capacity' is {}.", name, needed, capacity));
}

// Runs `generate` with the caller's options. `outcome` is zeroed first, so that a wrong `size` fails before any work.
template <class Generate>
void reply(const samovar_reply_options* options, samovar_outcome* outcome, const Generate& generate) {
  const samovar_reply_options chosen = read_struct(options, "options");
  if (outcome != nullptr) write_struct({}, outcome, "outcome");
  const samovar_outcome result = generate(chosen);
  if (outcome != nullptr) write_struct(result, outcome, "outcome");
}

bool embeds(const Model& model) { return model.pooling() && model.pooling() != Pooling::rank; }

}  // namespace
}  // namespace samovar::library

using namespace samovar;
using namespace samovar::library;

const char* samovar_last_error() { return last_error; }

const char* samovar_version() { return SAMOVAR_VERSION; }

samovar_status samovar_set_log_level(int32_t level) {
  return guarded([&] {
    constexpr std::array kLevels{LogLevel::debug, LogLevel::info, LogLevel::warning, LogLevel::error};
    if (level < SAMOVAR_LOG_DEBUG || level > SAMOVAR_LOG_ERROR) refuse("{} is no SAMOVAR_LOG_ level.", level);
    set_log_level(kLevels.at(level));
  });
}

samovar_status samovar_load(const char* path, const samovar_model_options* options, samovar_model** model) {
  return guarded([&] {
    required(model, "model") = nullptr;
    if (required(path, "path") == '\0') refuse("'path' is empty. Name a GGUF file or a Hugging Face folder.");
    const ScopedCLocale locale;
    *model = new samovar_model(path, read_struct(options, "options"));
  });
}

void samovar_free(samovar_model* model) { delete model; }

samovar_status samovar_get_info(const samovar_model* model, samovar_model_info* info) {
  return guarded([&] {
    const Model& loaded = required(model, "model").model();
    write_struct({.context = loaded.context(),
                  .vocabulary_size = loaded.tokenizer().size(),
                  .embedding_size = embeds(loaded) ? loaded.plan().output_width() : 0,
                  .takes_pictures = loaded.vision() != nullptr ? 1U : 0U},
                 info, "info");
  });
}

samovar_status samovar_tokenize(const samovar_model* model, const char* text, uint32_t flags, int32_t* tokens,
                                size_t capacity, size_t* count) {
  return guarded([&] {
    required(count, "count") = 0;
    if (capacity > 0) required(tokens, "tokens");
    if (flags > (SAMOVAR_NO_ADDED_TOKENS | SAMOVAR_NO_CONTROL_TOKENS)) refuse("'flags' has an unknown bit: {}.", flags);
    const Tokenizer& tokenizer = required(model, "model").model().tokenizer();
    const std::vector<TokenId> found =
        tokenizer.encode(required_text(text, "text"), {.add_special = (flags & SAMOVAR_NO_ADDED_TOKENS) == 0,
                                                       .parse_special = (flags & SAMOVAR_NO_CONTROL_TOKENS) == 0});
    *count = found.size();
    if (tokens == nullptr) return;
    require_room(found.size(), capacity, "tokens");
    std::ranges::transform(found, tokens, [](TokenId token) { return static_cast<int32_t>(token); });
  });
}

samovar_status samovar_token_bytes(const samovar_model* model, int32_t token, const char** bytes, size_t* count) {
  return guarded([&] {
    const Tokenizer& tokenizer = required(model, "model").model().tokenizer();
    if (token < 0 || static_cast<size_t>(token) >= tokenizer.size())
      refuse("'token' is {}, but the model's tokens are 0 to {}.", token, tokenizer.size() - 1);
    const std::string_view piece = tokenizer.piece(TokenId{token});
    required(bytes, "bytes") = piece.empty() ? "" : piece.data();
    required(count, "count") = piece.size();
  });
}

samovar_status samovar_new_cancellation(samovar_cancellation** cancellation) {
  return guarded([&] {
    required(cancellation, "cancellation") = nullptr;
    *cancellation = new samovar_cancellation;
  });
}

void samovar_cancel(samovar_cancellation* cancellation) {
  if (cancellation != nullptr) cancellation->is_cancelled = true;
}

void samovar_free_cancellation(samovar_cancellation* cancellation) { delete cancellation; }

samovar_status samovar_get_sampling(const samovar_model* model, samovar_sampling* sampling) {
  return guarded([&] { write_struct(default_sampling(required(model, "model")), sampling, "sampling"); });
}

samovar_status samovar_complete(samovar_model* model, const char* prompt, const samovar_reply_options* options,
                                samovar_outcome* outcome) {
  return guarded([&] {
    samovar_model& loaded = required(model, "model");
    reply(options, outcome, [&](const samovar_reply_options& chosen) { return complete(loaded, prompt, chosen); });
  });
}

samovar_status samovar_chat(samovar_model* model, const samovar_message* messages, size_t count,
                            const samovar_reply_options* options, samovar_outcome* outcome) {
  return guarded([&] {
    samovar_model& loaded = required(model, "model");
    const std::span all(&required(messages, "messages"), count);
    reply(options, outcome, [&](const samovar_reply_options& chosen) { return chat(loaded, all, chosen); });
  });
}

samovar_status samovar_request(samovar_model* model, const char* route, const char* json,
                               const samovar_request_options* options) {
  return guarded([&] {
    answer_json(required(model, "model"), required_text(route, "route"), required_text(json, "json"),
                read_struct(options, "options"));
  });
}

samovar_status samovar_embed(samovar_model* model, const char* const* texts, size_t count, float* vectors,
                             size_t capacity) {
  return guarded([&] {
    samovar_model& loaded = required(model, "model");
    if (!loaded.model().pooling()) refuse("This model generates text. For embeddings, load it with a 'pooling'.");
    if (!embeds(loaded.model())) refuse("This model reranks. Use samovar_request with the route /v1/rerank.");
    if (count == 0) return;
    required(texts, "texts");
    required(vectors, "vectors");
    const size_t width = loaded.model().plan().output_width();
    require_room(std::min(count, SIZE_MAX / width) * width, capacity, "vectors");
    embed(loaded, {texts, count}, vectors);
  });
}
