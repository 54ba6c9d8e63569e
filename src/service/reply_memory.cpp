#include "service/reply_memory.h"

#include <algorithm>
#include <cmath>

namespace samovar {
namespace {

// These allow for vectors that double as they grow, and for the copies that the engine and a ReplyWriter keep.
constexpr size_t kBytesOfChoice = 4 * kKiB;
constexpr size_t kBytesOfPromptToken = 3 * sizeof(TokenId);
constexpr size_t kBytesOfReplyToken = 2 * sizeof(ScoredToken) + 4 * sizeof(TokenId);
constexpr size_t kBytesOfScore = 2 * sizeof(ScoredToken);
constexpr size_t kBytesOfTopTokenList = 80;  // besides its entries
constexpr size_t kCopiesOfText = 8;
constexpr size_t kBytesOfDelta = sizeof(Delta) + sizeof(ReplyPiece) + kBytesOfScore;

constexpr size_t kUsualTokenSize = 4;
constexpr size_t kUsualGrammarState = 2 * kMiB;
constexpr size_t kUsualUnsent = 32 * kKiB;

// Most requests set no `max_tokens` and end early, so the estimate is capped. Text is small compared with its KV cache,
// so a longer reply can rely on an overdraft.
constexpr size_t kMaxEstimatedTokens = 16'384;  // tokens

size_t text_size_of(const ReplyPiece& piece) {
  if (const auto* call = std::get_if<ToolCall>(&piece)) return call->name.size() + call->arguments.size();
  if (const auto* thought = std::get_if<ReasoningPiece>(&piece)) return thought->text.size();
  return std::get<TextPiece>(piece).text.size();
}

// How many of `most` tokens a choice will certainly generate.
size_t certain_tokens(const GenerationRequest& request, size_t most) {
  const Request& params = request.params;
  if (request.may_have_grammar() || request.line_limits.min_indent > 0 || request.line_limits.time) return 0;
  const bool ignores_eos = std::ranges::all_of(params.stop_tokens, [&](TokenId token) {
    const auto bias = params.sampling.logit_bias.find(token);
    return bias != params.sampling.logit_bias.end() && bias->second == -INFINITY;
  });
  if (ignores_eos && request.stop_texts.empty() && params.max_tokens != SIZE_MAX) return most;
  return request.token_limits ? std::min(request.token_limits->min_tokens, most) : 0;
}

}  // namespace

ReplyMemory::ReplyMemory(std::shared_ptr<Reservation> reservation, const HeapLimit& heap,
                         const GenerationRequest& request, const Reply& reply, size_t context)
    : reservation_(std::move(reservation)),
      choices_per_prompt_(reply.choices_per_prompt),
      bytes_of_top_tokens_(request.top_logprobs ? kBytesOfTopTokenList + *request.top_logprobs * sizeof(TokenScore)
                                                : 0),
      uses_(reply.choices.size()) {
  const size_t of_score = request.top_logprobs ? kBytesOfScore + bytes_of_top_tokens_ : 0;
  const size_t of_grammar = request.may_have_grammar() ? std::min(kUsualGrammarState, reservation_->largest() / 16) : 0;
  size_t certain = 0;
  for (size_t i = 0; i < uses_.size(); ++i) {
    const size_t prompt = reply.choices[i].prompt_tokens;
    const size_t most = std::min(request.params.max_tokens, context - (request.params.shift_keep_tokens ? 0 : prompt));
    const size_t of_prompt =
        kBytesOfChoice + prompt * kBytesOfPromptToken + bytes_of_prompt_scores(i, request.scores_prompt ? prompt : 0);
    const size_t of_text = std::min(most, kMaxEstimatedTokens) * (kBytesOfReplyToken + kCopiesOfText * kUsualTokenSize);
    certain += of_prompt + certain_tokens(request, most) * (kBytesOfReplyToken + of_score);
    set_use(i,
            {.estimate = of_prompt + of_text + most * of_score + of_grammar, .tokens = prompt * kBytesOfPromptToken});
  }
  prepared_ = heap.held();
  if (prepared_ + certain > reservation_->largest()) throw needs_too_much_memory(reservation_->largest());
  max_estimate_ = std::max(prepared_ + certain, reservation_->budget()->largest_estimate());
  HeapLimit::claim(wanted() - prepared_);
}

size_t ReplyMemory::wanted() const {
  const size_t estimate = prepared_ + planned_ + std::max(unsent_, kUsualUnsent);
  const size_t bytes = std::max(std::min(estimate, max_estimate_), needed());
  return std::min(round_up(bytes, HeapLimit::kStep), reservation_->largest());
}

// The choices of a prompt share its scores.
size_t ReplyMemory::bytes_of_prompt_scores(size_t choice, size_t count) const {
  return choice % choices_per_prompt_ == 0 ? count * (kBytesOfScore + bytes_of_top_tokens_) : 0;
}

void ReplyMemory::set_use(size_t choice, Use use) {
  const Use old = std::exchange(uses_[choice], use);
  used_ = used_ - old.held() + use.held();
  planned_ = planned_ - old.planned() + use.planned();
}

void ReplyMemory::add(const Delta& delta) {
  const std::lock_guard lock(mutex_);
  Use use = uses_[delta.choice];
  use.text += bytes_of_prompt_scores(delta.choice, delta.prompt_scores.size());
  for (const ReplyPiece& piece : delta.pieces) use.text += kCopiesOfText * text_size_of(piece);
  use.tokens += delta.text_scores.size() * kBytesOfScore;
  if (delta.token) {
    use.tokens += kBytesOfReplyToken + bytes_of_top_tokens_;
    use.state = delta.state_bytes;
  }
  if (delta.finish) use = {.tokens = use.tokens, .text = use.text};
  set_use(delta.choice, use);
  unsent_ += kBytesOfDelta;
  if (needed() > reservation_->largest()) throw needs_too_much_memory(reservation_->largest());
  if (!reservation_->try_overdraw(needed()))
    throw RequestError(RequestError::Kind::busy,
                       "The reply has outgrown its memory, and other requests hold the rest. Try again shortly.");
}

void ReplyMemory::remove(const Delta& delta, bool forgets_tokens) {
  const std::lock_guard lock(mutex_);
  unsent_ -= kBytesOfDelta;
  if (forgets_tokens) set_use(delta.choice, {.text = uses_[delta.choice].text});
  reservation_->shrink_to(wanted());
}

}  // namespace samovar
