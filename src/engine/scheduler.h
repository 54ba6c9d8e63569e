// The continuous-batching scheduler: decides which tokens each step evaluates, and in which pages of the paged KV
// cache. It holds only integers and never reads a clock, so it can be tested without a model.
//
// A step takes one decode token from every generating sequence, and then prefill chunks up to a token budget (chunked
// prefill). Every running sequence is guaranteed pages for all the tokens that it has. When that can no longer hold,
// the newest sequence of the tenant with the most running is preempted. Its evaluated tokens stay in the prefix cache
// while there is room. admission.cpp has the rules by which every request finishes and no tenant shuts out another.
//
// A decoding sequence may have draft tokens (speculative decoding), which the step evaluates too. A draft takes a new
// page only if one is free, and the pages of rejected tokens go back before the next step begins. So a draft evicts and
// preempts nothing. Only accepted tokens enter the prefix tree.
//
// A model with sliding-window or recurrent layers can reuse a prefix only from a snapshot (see prefix_tree.h). A
// sequence's snapshot points are the lengths at which it saves one: the request's boundaries, just before the prompt's
// last token, at regular intervals, and where it branches off another sequence.
//
// A prefill skips steps until it has the rows of the picture that its next chunk may reach, and that chunk ends before
// any further picture. Where a picture's rows see each other, a chunk takes their whole span, even beyond the budget.
//
// In an encoder every token attends to the whole input. So a step takes an input whole or not at all, the input never
// enters the prefix tree, and the caller must remove it after that step.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "cache/prefix_tree.h"
#include "engine/media/media_layout.h"
#include "plan/backend.h"

namespace samovar {

struct SchedulerOptions {
  BackendLimits limits;
  size_t parallel = 1;             // the most sequences that run at once; at most limits.outputs
  bool relative_positions = true;  // whether cached keys stay valid when the tokens before them are dropped
  CacheShape shape;
  // False for an encoder; limits.rows and limits.outputs must then be at least context + parallel.
  bool is_causal = true;
  bool needs_whole_spans = false;  // see Plan; limits.rows must then be at least a MediaSpan's slots + parallel
};

class Scheduler {
 public:
  // Says which token a row of the step's logits belongs to.
  struct Output {
    RequestId request;
    size_t slot;
    bool is_last;  // the sequence now waits for append(), hold() or remove()
    bool is_drafted = false;
  };

  // One batch. The first three members make up the back end's StepBatch.
  struct Step {
    std::vector<Replay> replays;
    std::vector<PageCopy> copies;
    std::vector<Run> runs;
    std::vector<Output> outputs;
    size_t token_count = 0;
    size_t prefill_token_count = 0;
    // Draft tokens are counted here only for a model with recurrent states, which must replay the accepted ones.
    size_t draft_count = 0;
  };

  explicit Scheduler(const SchedulerOptions& options);

  struct Prompt {
    std::vector<TokenId> tokens;  // must fit the context
    size_t first_output = 0;      // tokens from this one on, at least the last, give logits
    CacheOwner owner;
    bool reuses_cache = true;
    bool saves_snapshots = true;
    std::vector<size_t> boundaries;
    size_t second_segment = SIZE_MAX;
    std::optional<size_t> shift_keep_tokens;  // with this, tokens may be appended to a full context
    std::optional<RequestId> starts_after;    // not admitted until that request has generated a token or ended
    MediaLayout media;
  };
  void add(RequestId request, Prompt prompt);  // changes nothing if it throws

  // The picture that a running sequence needs for its next step, by its index in the request. The rows must stay valid
  // until they are set to null.
  std::optional<size_t> wanted_media(RequestId request) const;
  void set_media_rows(RequestId request, size_t input, const float* rows, size_t width) {
    sequences_.at(request).media.set_rows(input, rows, width);
  }

  // Adds a sampled token. If it equals the next draft token, that draft token is accepted.
  void append(RequestId request, TokenId token);

  // For a sequence whose next token is not ready. It skips steps until append(), and the rest of its draft is dropped.
  void hold(RequestId request);

  // Drafting comes between admit() and schedule(). begin_drafts() gives each decoding sequence the page for its last
  // token, and returns how many draft tokens the step has room for. reserve_draft() then adds pages for up to `most`
  // draft tokens, and returns for how many. propose() offers them; the step may use all, some or none.
  size_t begin_drafts();
  size_t reserve_draft(RequestId request, size_t most);
  void propose(RequestId request, std::span<const TokenId> draft);

  // A decoding sequence's last token, with the page tables as they are now.
  Run decode_run(RequestId request) const;

  // False for the row of a rejected draft token, and for the rest of that draft. Call it after the tokens sampled from
  // the earlier rows have been appended.
  bool is_valid(const Output& output) const;

  enum class Cache { keep, forget };
  CacheText remove(RequestId request, Cache cache);  // returns its text

  // A step begins with make_room(), a shift() for each of due_shifts(), and admit(), in this order. make_room() returns
  // the preempted requests, and admit() the admitted ones. Nothing is evicted until shift() or admit(), so the caller
  // can first save the pages of preempted requests.
  std::vector<RequestId> make_room();
  std::vector<RequestId> due_shifts() const;
  size_t shift(RequestId request);  // context shift; returns the number of tokens dropped
  std::vector<RequestId> admit();

  // For restoring from disk. A paused request counts as running and keeps its claim to pages, but is not scheduled.
  // After any make_room(), the caller may extend its path along its reusable tokens. `known` is how many of those
  // tokens another sequence is known to share, which makes that length a snapshot point.
  PrefixTree::Path& pause(RequestId request);
  void resume(RequestId request, size_t known);
  TextView reusable(RequestId request) const { return sequences_.at(request).reusable(); }

  // A step without runs: the copies and replays that must be made before pages are read or written outside a step.
  Step take_pending_copies() { return {std::exchange(replays_, {}), tree_.take_copies()}; }

  // Builds the next batch: all decodes, and then prefill chunks of up to `prefill_budget` tokens in all, for requests
  // that are not `throttled`. The step must be evaluated and committed before any other call. It may have no runs while
  // requests are paused or held.
  const Step& schedule(size_t prefill_budget, std::span<const RequestId> throttled = {});
  void commit();  // records the evaluated tokens in the prefix tree

  bool is_idle() const { return sequences_.empty(); }
  bool anyone_decoding() const;
  bool is_decoding(RequestId request) const;  // in the next step
  // Whether a context shift has taken the sequence's pages out of the prefix tree.
  bool is_shifted(RequestId request) const { return sequences_.at(request).is_shifted(); }
  const CacheShape& shape() const { return options_.shape; }
  std::span<const TokenId> tokens(RequestId request) const { return sequences_.at(request).tokens; }
  TextView text(RequestId request) const { return sequences_.at(request).text(); }
  size_t token_count(RequestId request) const { return tokens(request).size(); }
  size_t evaluated_count(RequestId request) const { return sequences_.at(request).path.length(); }
  size_t computed_count(RequestId request) const { return sequences_.at(request).computed; }
  size_t running_count() const { return running_.size(); }
  size_t resume_state_cost() const;  // the most that running sequences need for window pages and recurrent states
  size_t preemption_count() const { return preemptions_; }
  PrefixTree& tree() { return tree_; }
  const PrefixTree& tree() const { return tree_; }

 private:
  struct Sequence {
    RequestId request;
    CacheOwner owner;
    std::vector<TokenId> tokens;
    size_t first_output;  // the first token whose logits are still wanted
    PrefixTree::Path path;
    bool reuses_cache;
    bool saves_snapshots;
    size_t second_segment;
    std::optional<size_t> shift_keep_tokens;
    std::optional<RequestId> starts_after;
    MediaLayout media;
    size_t computed = 0;       // tokens that steps have evaluated, as opposed to cache hits
    size_t max_prefilled = 0;  // the furthest that prefill has ever come, across preemptions
    bool has_generated = false;
    bool is_paused = false;
    bool is_held = false;

    // The work done since the sequence was last admitted. Recomputed tokens do not count.
    struct TimeSlice {
      size_t prompt_tokens = 0;
      size_t generated = 0;
      size_t held_steps = 0;
    } slice;

    std::vector<TokenId> draft_run;  // the last token, followed by the draft tokens
    size_t accepted = 0;             // how many of draft_run are evaluated and accepted, but not yet in the tree
    size_t first_draft_row = 0;      // the index of its first draft token among all of the step's

    std::set<size_t> snapshot_points;
    size_t last_boundary = 0;          // the snapshot point from which a chat's next turn is likely to resume
    size_t last_snapshot = 0;          // the length of the last snapshot that it saved or resumed from
    std::vector<StateSnapshot> saves;  // the snapshots that the current step makes
    struct AwaitedSnapshot {
      RequestId producer;
      size_t length;
    };
    // Set while an older sequence is about to snapshot a prefix that the two share.
    std::optional<AwaitedSnapshot> awaited_snapshot;

    // Context shift. The `kept` tokens at the start are recomputed at positions that close the gap; `recomputed` of
    // them are done.
    std::vector<TokenId> overflow;  // follows `tokens`, and waits for a shift to make room
    std::vector<TokenId> dropped;   // removed by shifts that kept pages; they came right after the kept tokens
    size_t kept = 0;
    size_t recomputed = 0;

    bool is_shifted() const { return !dropped.empty(); }
    bool is_decoding() const {
      return !is_paused && !is_held && overflow.empty() && recomputed == kept && path.length() + 1 == tokens.size();
    }
    bool is_in_decode_phase() const { return is_held || is_decoding(); }
    size_t remaining() const { return kept - recomputed + tokens.size() - path.length(); }
    TextView text() const { return {tokens, media.starts()}; }
    // The prefix that may come from the cache. A token whose logits are wanted must be computed.
    TextView reusable() const { return text().first(reuses_cache ? std::min(first_output, tokens.size() - 1) : 0); }
  };

  void release(Sequence& sequence);
  void skip_cached_prefix(Sequence& sequence);
  void add_branch_points(Sequence& sequence);
  void schedule_decodes();
  void schedule_prefill_chunks(size_t prefill_budget, std::span<const RequestId> throttled);
  const MediaSpan* span_in_reach(const Sequence& sequence) const;
  bool awaits_media(const Sequence& sequence) const;
  std::vector<Sequence*> prefill_order();
  bool awaits_snapshot(const Sequence& sequence) const;
  bool waits_for_shared_prefix(const Sequence& sequence) const;
  size_t prefill_chunk_size(const Sequence& sequence, size_t prefill_budget) const;
  size_t chunk_end(const Sequence& sequence, size_t first, size_t most) const;
  size_t add_run(Sequence& sequence, size_t most);
  static Run run_of(const Sequence& sequence, size_t first, size_t end);
  size_t draft_room() const;
  void fit_drafts();
  void add_draft(Sequence& sequence);
  void add_saves(Sequence& sequence, Run& run);
  void commit_accepted(Sequence& sequence);

  // In admission.cpp.
  struct TenantUsage {
    size_t places = 0;
    size_t pages = 0;
  };
  std::map<TenantId, TenantUsage> usage_by_tenant() const;  // of every tenant with a running or waiting request
  size_t pages_promised() const;
  size_t pages_needed(const Sequence& waiting) const;
  size_t pages_missing(const Sequence& waiting) const;
  bool may_start(const Sequence& waiting) const;
  Sequence* next_in_line();
  Sequence& newest_of_busiest_tenant() const;
  bool has_used_time_slice(const Sequence& sequence, size_t evicted_pages) const;
  Sequence* preemption_victim_for(const Sequence& waiting, size_t missing_pages) const;
  void preempt(Sequence& sequence);
  bool take_pages_from_waiting(const Sequence* needy);

  // In context_shift.cpp.
  struct Cut {
    size_t first;
    size_t count;
    bool keeps_pages;  // if false, the remaining tokens are prefilled again, like a new prompt
  };
  Cut cut_for(const Sequence& sequence) const;
  bool is_due_to_shift(const Sequence& sequence) const;
  size_t shared_page_count(const Sequence& sequence) const;
  void undo_shifts(Sequence& sequence) const;

  SchedulerOptions options_;
  PrefixTree tree_;
  std::map<RequestId, Sequence> sequences_;
  std::vector<Sequence*> running_;  // oldest first
  std::list<Sequence*> waiting_;
  std::map<TenantId, size_t> last_prefill_step_;  // the step in which each tenant was last first in the prefill order
  // The value of slice_clock_ when each tenant was last admitted, or preempted for another.
  std::map<TenantId, size_t> last_slice_;
  size_t slice_clock_ = 0;
  Step step_;
  std::vector<Sequence*> scheduled_;  // the sequence of each of the step's runs
  std::vector<Replay> replays_;       // accepted draft tokens that the next step must apply to recurrent states
  size_t step_count_ = 0;
  size_t preemptions_ = 0;
};

}  // namespace samovar
