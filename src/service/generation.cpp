#include "service/generation.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace samovar {

Generation::Generation(const Tokenizer& tokenizer, Setup setup, std::function<void(Delta)> post)
    : tokenizer_(tokenizer),
      setup_(std::move(setup)),
      post_(std::move(post)),
      turn_end_filter_(setup_.turn_ends),
      reader_(setup_.reader_options),
      stop_filter_(setup_.stop_texts),
      line_watcher_(setup_.line_limits),
      constraints_(std::make_shared<ConstrainedDecoding>(std::move(setup_.filter), std::move(setup_.limiter),
                                                         std::move(setup_.budget),
                                                         reader_ && reader_->is_reasoning())) {
  if (setup_.request.logits_from == 0) scored_prompt_ = setup_.request.prompt;
}

Request Generation::take_request() {
  Request request = std::move(setup_.request);
  request.on_prompt_progress = [this](PromptProgress progress) { on_prompt_progress(progress); };
  if (setup_.top_logprobs || !scored_prompt_.empty())
    request.on_logits = [this](size_t slot, std::span<const float> logits) { on_logits(slot, logits); };
  if (constraints_->may_mask()) request.allowed_tokens = [this] { return constraints_->allowed(); };
  request.on_token = [this](TokenId token) { return on_token(token); };
  if (constraints_->needs_prepare_mask())
    request.prepare_mask = [constraints = constraints_] { return constraints->prepare_mask(); };
  return request;
}

void Generation::post() {
  next_delta_.choice = setup_.choice;
  next_delta_.state_bytes = constraints_->grammar_bytes();
  post_(std::exchange(next_delta_, {}));
}

void Generation::on_prompt_progress(PromptProgress progress) {
  const bool has_advanced = !progress_ || progress.evaluated > progress_->evaluated;
  if (!has_advanced && (!progress.awaits_media || progress_->awaits_media)) return;
  progress_ = progress;
  post_({.choice = setup_.choice, .progress = progress});
}

void Generation::on_logits(size_t slot, std::span<const float> logits) {
  logits_ = logits;
  if (slot + 1 < scored_prompt_.size()) next_delta_.prompt_scores.push_back(score(scored_prompt_[slot + 1]));
}

ScoredToken Generation::score(TokenId token) const {
  if (!setup_.top_logprobs) return {{token}};
  std::vector<TokenScore> best;  // sorted; holds logits until they are normalized below
  const size_t count = std::max<size_t>(*setup_.top_logprobs, 1);
  for (size_t i = 0; i < logits_.size(); ++i) {
    if (best.size() == count && logits_[i] <= best.back().logprob) continue;
    const auto place = std::ranges::upper_bound(best, logits_[i], std::greater(), &TokenScore::logprob);
    best.insert(place, {id_at<TokenId>(i), logits_[i]});
    if (best.size() > count) best.pop_back();
  }
  const float top = best.front().logprob;
  double total = 0;
  for (const float logit : logits_) total += std::exp(logit - top);
  const auto logprob_of = [&](float logit) { return static_cast<float>(double{logit} - top - std::log(total)); };
  best.resize(std::min(best.size(), *setup_.top_logprobs));
  for (TokenScore& one : best) one.logprob = logprob_of(one.logprob);
  return {{token, logprob_of(logits_[index_of(token)])}, std::make_shared<const std::vector<TokenScore>>(best)};
}

bool Generation::is_over() const {
  return stop_filter_.stopped() || line_watcher_.has_ended() || (has_called_ && setup_.stops_after_call);
}

void Generation::add_answer(std::string_view text) {
  text = line_watcher_.take(text);
  if (text.empty()) return;
  next_delta_.pieces.emplace_back(TextPiece{std::string(text)});
  if (setup_.top_logprobs) std::ranges::move(aligner_.take(text), std::back_inserter(next_delta_.text_scores));
}

void Generation::add_text(const std::string& text) {
  if (!constraints_->may_end()) return add_answer(text);
  add_answer(stop_filter_.push(text));
  if (stop_filter_.stopped() && setup_.keeps_stop_text) add_answer(stop_filter_.stop_text());
}

void Generation::add_pieces(std::vector<ReplyPiece> pieces) {
  for (ReplyPiece& piece : pieces) {
    if (is_over()) return;
    if (const auto* more = std::get_if<TextPiece>(&piece)) {
      add_text(more->text);
      continue;
    }
    add_answer(stop_filter_.finish());
    is_all_text_ = false;
    if (const auto* thought = std::get_if<ReasoningPiece>(&piece)) {
      if (setup_.top_logprobs) aligner_.take(thought->text);
      if (setup_.hides_reasoning) continue;
    }
    if (auto* call = std::get_if<ToolCall>(&piece)) {
      call->id = random_id("call_");
      has_called_ = true;
    }
    next_delta_.pieces.push_back(std::move(piece));
  }
}

void Generation::parse(const std::string& text) {
  if (text.empty()) return;
  add_pieces(reader_ ? reader_->push(text) : std::vector<ReplyPiece>{TextPiece{text}});
}

bool Generation::on_token(TokenId token) {
  const bool is_hidden =
      tokenizer_.is_control(token) && !setup_.shows_control_tokens && std::ranges::count(setup_.markers, token) == 0;
  std::string_view bytes = is_hidden ? "" : tokenizer_.piece(token);
  if (std::exchange(setup_.drops_first_space, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
  next_delta_.token = score(token);
  if (setup_.top_logprobs) aligner_.add(*next_delta_.token, bytes);
  parse(turn_end_filter_.push(bytes));
  post();
  if (turn_end_filter_.stopped() || is_over()) return false;
  constraints_->accept(token, bytes, reader_ && reader_->is_reasoning());
  return true;
}

void Generation::end(Outcome outcome) {
  parse(turn_end_filter_.finish());
  if (reader_) add_pieces(reader_->finish(outcome.ending == Ending::stopped ? ReplyEnd::by_model : ReplyEnd::cut_off));
  add_answer(stop_filter_.finish());
  // A client that classifies by a single token needs its logprob even if it is white space or a control token.
  if (is_all_text_ && !is_over()) std::ranges::move(aligner_.take_rest(), std::back_inserter(next_delta_.text_scores));
  if (outcome.ending == Ending::no_token_allowed && outcome.error.empty()) {
    outcome.error =
        "No token can go on with the grammar: the vocabulary lacks it, or the logit bias or a limit on tokens bans it.";
  }

  Finish& finish = next_delta_.finish.emplace(Finish{.reasoning_tokens = constraints_->reasoning_tokens()});
  if (line_watcher_.has_ended() || (outcome.ending != Ending::stopped && !stop_filter_.stopped())) {
    finish.reason = Finish::Reason::length;
  } else if (has_called_) {
    finish.reason = Finish::Reason::calls;
  } else if (stop_filter_.stopped()) {
    finish.reason = Finish::Reason::stop_text;
    finish.stop_text = stop_filter_.stop_text();
  }
  finish.outcome = std::move(outcome);
  post();
}

}  // namespace samovar
