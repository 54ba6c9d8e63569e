#include "engine/drafts/draft_model.h"

#include <algorithm>
#include <chrono>

namespace samovar {
namespace {

constexpr size_t kMaxChunkTokens = 64;  // kept small, because every request must wait for the pass to end
// The fraction of each step's time by which the cost of prefills is forgotten.
constexpr double kPrefillFadeFraction = 0.005;
// A small model prefills this many tokens in a small fraction of one of the target's decode steps.
constexpr size_t kCheapPromptTokens = 4;

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

struct DraftModel::Session final : DraftSession {
  Session(DraftModel& model, CacheOwner its_owner, size_t prompt_size)
      : user(++model.session_count_),
        owner(its_owner),
        prompt_tokens(prompt_size),
        sampler(model.calibration_, model.target_vocabulary_size_) {}

  void observe(std::span<const TokenId> tokens) override { sampler.observe(tokens); }

  // Without the sequence's last token, which is never prefilled. A context shift may have shortened the sequence.
  std::span<const TokenId> prompt_in(std::span<const TokenId> tokens) const {
    return tokens.first(std::min(prompt_tokens, tokens.size() - 1));
  }

  size_t user;
  CacheOwner owner;
  size_t prompt_tokens;
  DraftSampler sampler;
};

DraftModel::DraftModel(std::unique_ptr<Backend> backend, const BackendLimits& limits, size_t vocabulary_size,
                       size_t target_vocabulary_size)
    : backend_(std::move(backend)),
      chunk_tokens_(std::min(limits.rows, kMaxChunkTokens)),
      vocabulary_size_(std::min(vocabulary_size, target_vocabulary_size)),
      cache_(limits),
      logit_row_(vocabulary_size_),
      target_vocabulary_size_(target_vocabulary_size) {
  pass_tokens_.reserve(chunk_tokens_);
}

std::unique_ptr<DraftSession> DraftModel::start_session(CacheOwner owner, size_t prompt_tokens) {
  return std::make_unique<Session>(*this, owner, prompt_tokens);
}

// The sequence that a request without one may take over, or null if it must go without drafts for now.
DraftCache::Sequence* DraftModel::sequence_for(const Session& session, std::span<const TokenId> tokens) {
  // The spare page keeps a request that has just lost its pages from taking them again at once.
  const bool is_alone = std::ranges::none_of(cache_.sequences(), [&](const auto& s) { return cache_.is_in_use(s); });
  if (!is_alone && !cache_.has_room_for(tokens.size() + 2 * kPageTokens)) return nullptr;
  if (DraftCache::Sequence* same = cache_.find_conversation(session.owner, session.prompt_in(tokens))) return same;
  const auto has_defaulted = [&](const auto& sequence) { return sequence.is_on_credit && !cache_.is_in_use(sequence); };
  const size_t prompt = session.prompt_in(tokens).size();
  const bool is_cheap = prompt <= kCheapPromptTokens * (tokens.size() - prompt);
  return is_cheap || std::ranges::none_of(cache_.sequences(), has_defaulted) ? cache_.least_recently_used() : nullptr;
}

// Returns the requests that want a draft and have a sequence, which is then a prefix of their tokens and has pages for
// the draft. Those that had a sequence before keep it.
std::vector<DraftModel::Member> DraftModel::seat(const DraftBatch& batch) {
  cache_.begin_batch();
  std::vector<Member> members;
  for (DraftRequest& request : batch.requests) {
    auto& session = dynamic_cast<Session&>(*request.session);
    DraftCache::Sequence* sequence = cache_.find(session.user);
    if (request.max_tokens > 0) members.push_back({&request, &session, sequence});
  }
  std::stable_partition(members.begin(), members.end(),
                        [](const Member& member) { return member.sequence != nullptr; });
  for (Member& member : members) {
    const std::span<const TokenId> tokens = member.request->tokens;
    if (member.sequence == nullptr) member.sequence = sequence_for(*member.session, tokens);
    if (member.sequence == nullptr) continue;
    cache_.assign(*member.sequence, member.session->user, member.session->owner);
    cache_.rewind(*member.sequence, tokens.first(tokens.size() - 1));
    if (!cache_.reserve(*member.sequence, tokens.size() + member.request->max_tokens)) member.sequence = nullptr;
  }
  std::erase_if(members, [](const Member& member) { return member.sequence == nullptr; });
  return members;
}

void DraftModel::add_run(DraftCache::Sequence& sequence, std::span<const TokenId> tokens, DraftCache::Tokens kind,
                         size_t output_count) {
  Run& run = runs_.emplace_back(cache_.extend(sequence, tokens, kind));
  // The target model's vocabulary may be slightly larger. Any valid token can stand in for one that this model lacks.
  for (const TokenId token : tokens) pass_tokens_.push_back(std::min(token, id_at<TokenId>(vocabulary_size_ - 1)));
  run.tokens = std::span(pass_tokens_).last(tokens.size());
  run.output_count = output_count;
}

Logits DraftModel::run_pass() {
  const std::vector<PageCopy> copies = cache_.take_copies();
  backend_->submit({.copies = copies, .runs = runs_, .wants_only_top_logits = true});
  const Logits logits = backend_->wait();
  runs_.clear();
  pass_tokens_.clear();
  return logits;
}

// Evaluates one chunk of what the members' sequences lack before their last tokens. Only prompts are on credit. A reply
// lags because it had no drafts for a while, and catching up with it is a cost of drafting again.
void DraftModel::prefill(std::span<const Member> members) {
  const auto start = std::chrono::steady_clock::now();
  size_t prompt_tokens = 0;
  for (const Member& member : members) {
    const size_t count = std::min(member.uncached().size() - 1, chunk_tokens_ - pass_tokens_.size());
    if (count == 0) continue;
    if (member.sequence->tokens.size() < member.session->prompt_tokens) {
      member.sequence->is_on_credit = true;
      prompt_tokens += count;
    }
    add_run(*member.sequence, member.uncached().first(count), DraftCache::Tokens::verified, 0);
  }
  if (runs_.empty()) return;
  const double on_credit = static_cast<double>(prompt_tokens) / static_cast<double>(pass_tokens_.size());
  run_pass();
  const double seconds = seconds_since(start);
  unrecovered_prefill_seconds_ += on_credit * seconds;
  budget_.charge((1 - on_credit) * seconds);
}

// Each pass gives every member one more draft token. A member leaves once its draft is too unlikely to be accepted.
void DraftModel::extend_drafts(std::vector<Member> members, size_t room) {
  for (const Member& member : members) member.session->sampler.begin(*member.request);
  for (size_t drafted = 0;; ++drafted) {
    const double min_acceptance = budget_.min_acceptance(drafted);
    std::erase_if(members, [&](const Member& member) { return !member.session->sampler.may_go_on(min_acceptance); });
    members.resize(std::min(members.size(), room));
    double gain = 0;
    for (const Member& member : members) gain += member.session->sampler.expected_gain(min_acceptance);
    if (!budget_.pays_for_pass(gain)) return;

    const auto start = std::chrono::steady_clock::now();
    for (const Member& member : members) {
      const std::span<const TokenId> draft = member.request->draft;
      add_run(*member.sequence, draft.empty() ? member.uncached() : draft.last(1),
              draft.empty() ? DraftCache::Tokens::verified : DraftCache::Tokens::drafted, 1);
    }
    const Logits logits = run_pass();
    for (size_t row = 0; row < members.size(); ++row) {
      if (members[row].session->sampler.extend(logit_row_.read(logits, row).first(vocabulary_size_), min_acceptance))
        --room;
    }
    budget_.charge_pass(seconds_since(start));
  }
}

void DraftModel::draft(const DraftBatch& batch) {
  if (!budget_.allows_drafts(batch)) return;
  std::vector<Member> members = seat(batch);
  // The first pass for the drafts also evaluates the few tokens that a member lags behind by.
  const size_t most_uncached = std::max<size_t>(chunk_tokens_ / std::max<size_t>(members.size(), 4), 1);
  const auto is_ready = [&](const Member& member) { return member.uncached().size() <= most_uncached; };
  prefill({std::stable_partition(members.begin(), members.end(), is_ready), members.end()});
  std::erase_if(members, std::not_fn(is_ready));
  extend_drafts(std::move(members), batch.max_tokens);
}

void DraftModel::record_step(const DecodeStep& step) {
  unrecovered_prefill_seconds_ -= budget_.record_step(step) + kPrefillFadeFraction * step.seconds;
  if (unrecovered_prefill_seconds_ > 0) return;
  unrecovered_prefill_seconds_ = 0;
  for (DraftCache::Sequence& sequence : cache_.sequences()) sequence.is_on_credit = false;
}

}  // namespace samovar
