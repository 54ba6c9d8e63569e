#include "library/reply_stream.h"

#include <utility>

#include "library/arguments.h"

namespace samovar::library {
namespace {

std::vector<std::string> stop_texts_of(const char* const* list) {
  std::vector<std::string> texts;
  for (; list != nullptr && *list != nullptr; ++list) {
    const std::string name = fmt::format("stop_texts[{}]", texts.size());
    if (texts.emplace_back(required_text(*list, name)).empty()) refuse("'{}' is empty.", name);
  }
  return texts;
}

}  // namespace

ReplyStream::ReplyStream(samovar_model& model, const samovar_reply_options& options, std::optional<ReplyStart> start)
    : model_(model),
      options_(options),
      turn_(start ? model.prompter->chat_template().stop_texts() : std::vector<std::string>()),
      answer_(stop_texts_of(options.stop_texts)) {
  if (!start) return;
  reader_.emplace(ReplyReader::Options{.syntax = model.prompter->traits().syntax, .start = *start});
  drops_space_ = model.model.tokenizer().adds_space_prefix() && *start != ReplyStart::in_answer;
}

// The reader has no tools, and so finds no calls.
void ReplyStream::sort(const std::vector<ReplyPiece>& pieces) {
  for (const ReplyPiece& piece : pieces) {
    if (answer_.stopped()) return;
    const auto* answer = std::get_if<TextPiece>(&piece);
    gathered_.push_back(answer == nullptr ? piece : TextPiece{answer_.push(answer->text)});
  }
}

void ReplyStream::read(const std::string& text) {
  sort(reader_ ? reader_->push(text) : std::vector<ReplyPiece>{TextPiece{text}});
}

bool ReplyStream::take(TokenId token) {
  const Tokenizer& tokenizer = model_.model.tokenizer();
  std::string_view bytes = tokenizer.piece(token);
  if (tokenizer.is_control(token) && !(reader_ && model_.prompter->traits().syntax.uses(bytes))) return true;
  if (std::exchange(drops_space_, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
  read(turn_.push(bytes));
  return !turn_.stopped() && !answer_.stopped();
}

bool ReplyStream::collect() {
  collected_ = std::exchange(gathered_, {});
  return !collected_.empty();
}

void ReplyStream::deliver() noexcept {
  for (const ReplyPiece& piece : collected_) {
    const auto* thought = std::get_if<ReasoningPiece>(&piece);
    const auto* answer = std::get_if<TextPiece>(&piece);
    if (thought == nullptr && answer == nullptr) continue;
    const std::string& text = thought != nullptr ? thought->text : answer->text;
    const samovar_text_callback callback = thought != nullptr ? options_.on_reasoning : options_.on_text;
    if (text.empty() || callback == nullptr) continue;
    try {
      if (is_cancelled() || callback(options_.user_data, text.c_str(), text.size()) != 0) was_declined_ = true;
    } catch (...) {
      thrown_ = std::current_exception();
      was_declined_ = true;
    }
  }
}

bool ReplyStream::is_cancelled() const {
  return was_declined_ || (options_.cancellation != nullptr && options_.cancellation->is_cancelled);
}

// The engine may have come to its own end while the caller, who is behind it, declined the rest.
int64_t ReplyStream::ending_of(Ending ending) const {
  if (was_declined_ || ending == Ending::cancelled) return SAMOVAR_ENDED_BY_CANCELLATION;
  if (answer_.stopped()) return SAMOVAR_ENDED_BY_STOP_TEXT;
  if (ending == Ending::max_tokens) return SAMOVAR_ENDED_BY_MAX_TOKENS;
  return ending == Ending::context_full ? SAMOVAR_ENDED_BY_FULL_CONTEXT : SAMOVAR_ENDED_BY_MODEL;
}

samovar_outcome ReplyStream::run(Request request) {
  size_t cached = 0;
  request.on_prompt_progress = [&cached](PromptProgress read) {
    cached = read.evaluated - std::min(read.computed, read.evaluated);
  };
  request.on_token = [this](TokenId token) { return take(token); };
  request.gives_way = options_.cancellation != nullptr;  // short steps, so that a cancellation is soon seen
  std::vector<Request> requests;
  requests.push_back(std::move(request));
  const Follower follower{[this] { return collect(); }, [this] { deliver(); }, [this] { return is_cancelled(); }};
  const Outcome outcome = model_.engine.run(std::move(requests), follower).front();

  read(turn_.finish());
  if (reader_) sort(reader_->finish());
  gathered_.emplace_back(TextPiece{answer_.finish()});
  collect();
  deliver();
  if (thrown_) std::rethrow_exception(thrown_);
  return {.prompt_tokens = outcome.prompt_tokens,
          .cached_tokens = cached,
          .generated_tokens = outcome.generated_tokens,
          .ending = ending_of(outcome.ending)};
}

}  // namespace samovar::library
