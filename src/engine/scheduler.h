// Decides which tokens each step evaluates, and in which pages. It holds integers only, and knows no clock.
//
// A step takes one token of every sequence that is generating, and then pieces of prompts. Every running sequence is
// sure of pages for all the tokens that it has. When that can no longer hold, the newest of the tenant with the most
// goes back to waiting; what it has evaluated stays in the tree for as long as there is room. admission.cpp has the
// rules by which every request finishes, and no tenant shuts out another.
//
// A generating sequence may have a draft: guesses of its next tokens, which the step evaluates too. A draft never
// leaves the sequence's last page, so it takes no page, and the tree hears only of the tokens that prove right.
//
// Where the model needs snapshots, a sequence has marks: the lengths at which it leaves one. They are the request's
// boundaries, the point before its last token, regular points between, and where it parts from another text.
//
// In an encoder every token sees the whole input. So a step takes an input whole or not at all, the tree never hears of
// it, and it must be removed after that step.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "cache/prefix_tree.h"
#include "plan/backend.h"

namespace samovar {

struct SchedulerOptions {
  BackendLimits limits;
  size_t parallel = 1;             // the most sequences that run at once; at most limits.outputs
  bool relative_positions = true;  // whether cached keys stay valid when the tokens before them are dropped
  CacheShape shape;
  bool is_causal = true;  // if not, the limits on rows and outputs cover a context and a token of every other sequence
};

class Scheduler {
 public:
  // What a row of a step's logits follows.
  struct Output {
    RequestId request;
    size_t slot;
    bool is_last;  // the sequence now waits for append(), hold() or remove()
    bool is_drafted = false;
  };

  struct Step {
    std::vector<Replay> replays;
    std::vector<PageCopy> copies;
    std::vector<Run> runs;
    std::vector<Output> outputs;
    size_t token_count = 0;
    size_t prefill_token_count = 0;
    size_t draft_count = 0;
  };

  explicit Scheduler(const SchedulerOptions& options);

  struct Prompt {
    std::vector<TokenId> tokens;  // must fit the context
    size_t first_output = 0;      // tokens from this one on, at least the last, give logits
    CacheOwner owner;
    bool reuses_cache = true;
    bool leaves_snapshots = true;
    std::vector<size_t> boundaries;
    size_t second_segment = SIZE_MAX;
    std::optional<size_t> shift_keeping;    // with this, tokens may be appended to a full context
    std::optional<RequestId> starts_after;  // it waits until that one has generated a token, or has gone
  };
  void add(RequestId request, Prompt prompt);  // changes nothing if it throws
  void append(RequestId request, TokenId token);

  // Its next token is not known yet. It sits out the steps until append(), and the rest of its draft is lost.
  void hold(RequestId request);

  // For the next step, which may use a part of it or none.
  void propose(RequestId request, std::span<const TokenId> draft);

  // False for a row that follows a wrong guess. Ask once the rows before it have had their append().
  bool stands(const Output& output) const;

  enum class Cache { keep, forget };
  std::vector<TokenId> remove(RequestId request, Cache cache);  // returns its tokens

  // A step begins with make_room(), a shift() for each of due_shifts(), and admit(), in this order. The first and the
  // last return the requests that stop and start to run. Until a shift() or admit(), the tree loses nothing.
  std::vector<RequestId> make_room();
  std::vector<RequestId> due_shifts() const;
  size_t shift(RequestId request);  // drops half of what follows the kept tokens, and returns how many went
  std::vector<RequestId> admit();

  // A running request keeps its place and its claim to pages while it is paused, and the caller may move its path along
  // its reusable tokens, after any make_room(). `known` is how many of them another text is known to share.
  PrefixTree::Path& pause(RequestId request);
  void resume(RequestId request, size_t known);
  std::span<const TokenId> reusable(RequestId request) const { return sequences_.at(request).reusable(); }

  // What must be done to pages before they are read or written outside a step. It is a step without runs.
  Step take_pending_copies() { return {std::exchange(replays_, {}), tree_.take_copies()}; }

  // Each step must be evaluated and committed before any other call. It may have no runs while requests are paused or
  // held. The prompts of `resting` sit it out.
  const Step& schedule(size_t prefill_budget, std::span<const RequestId> resting = {});
  void commit();

  bool is_idle() const { return sequences_.empty(); }
  bool anyone_decoding() const;
  bool is_decoding(RequestId request) const { return sequences_.at(request).is_decoding(); }
  bool is_shifted(RequestId request) const { return sequences_.at(request).is_shifted(); }  // out of the tree
  const CacheShape& shape() const { return options_.shape; }
  std::span<const TokenId> tokens(RequestId request) const { return sequences_.at(request).tokens; }
  size_t token_count(RequestId request) const { return tokens(request).size(); }
  size_t evaluated_count(RequestId request) const { return sequences_.at(request).path.length(); }
  size_t computed_count(RequestId request) const { return sequences_.at(request).computed; }
  size_t running_count() const { return running_.size(); }
  size_t resume_state_cost() const;  // the most that the running sequences hold besides full pages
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
    bool leaves_snapshots;
    size_t second_segment;
    std::optional<size_t> shift_keeping;
    std::optional<RequestId> starts_after;
    size_t computed = 0;  // tokens that steps have evaluated for it
    size_t furthest = 0;  // that they have ever come in its prompt
    bool has_generated = false;
    bool is_paused = false;
    bool is_held = false;

    // Since it was last admitted. Tokens that are computed again do not count.
    struct Turn {
      size_t prompt_tokens = 0;
      size_t generated = 0;
      size_t held_steps = 0;
    } turn;

    std::vector<TokenId> guessed;  // the last token, and then the draft
    size_t confirmed = 0;          // of those, once they are evaluated, and until the tree hears of them
    size_t first_draft_row = 0;    // where the draft lies among the step's

    std::set<size_t> marks;
    size_t last_boundary = 0;  // the mark from which the next turn is likely to go on
    size_t last_snapshot = 0;  // that it has made or resumed from
    std::vector<Save> saves;   // of the current step
    struct Lead {
      RequestId leader;
      size_t mark;
    };
    std::optional<Lead> awaited;  // an older sequence's snapshot of the tokens that they share

    // After a shift, the kept tokens are evaluated again, at positions that close the gap.
    std::vector<TokenId> overflow;  // follows `tokens`, and waits for a shift to make room
    std::vector<TokenId> dropped;   // by shifts that kept pages; they stood after the kept tokens
    size_t kept = 0;
    size_t refreshed = 0;

    bool is_shifted() const { return !dropped.empty(); }
    bool is_decoding() const {
      return !is_paused && !is_held && overflow.empty() && refreshed == kept && path.length() + 1 == tokens.size();
    }
    bool is_replying() const { return is_held || is_decoding(); }
    size_t remaining() const { return kept - refreshed + tokens.size() - path.length(); }
    std::span<const TokenId> reusable() const {
      return std::span(tokens).first(reuses_cache ? std::min(first_output, tokens.size() - 1) : 0);
    }
  };

  void release(Sequence& sequence);
  void skip_ahead(Sequence& sequence);
  void mark_branch_points(Sequence& sequence);
  std::vector<Sequence*> prompts_in_turn();
  bool follows_another(const Sequence& sequence) const;
  size_t share_of(const Sequence& sequence, size_t prefill_budget) const;
  size_t add_run(Sequence& sequence, size_t most);
  size_t add_draft(Sequence& sequence, size_t most);
  void add_saves(Sequence& sequence, Run& run);
  void settle(Sequence& sequence);

  // In admission.cpp.
  struct Usage {
    size_t places = 0;
    size_t pages = 0;
  };
  std::map<TenantId, Usage> usage_by_tenant() const;  // of each that runs or waits
  size_t pages_promised() const;
  size_t pages_needed(const Sequence& waiting) const;
  size_t pages_missing(const Sequence& waiting) const;
  bool may_start(const Sequence& waiting) const;
  Sequence* next_in_line();
  Sequence& most_dispensable() const;
  bool has_had_its_turn(const Sequence& sequence, size_t evicted_pages) const;
  Sequence* rival_of(const Sequence& waiting, size_t missing_pages) const;
  void preempt(Sequence& sequence);
  bool take_pages_from_waiting(const Sequence* needy);

  // In context_shift.cpp.
  struct Cut {
    size_t first;
    size_t count;
    bool keeps_pages;  // if not, what remains is evaluated again, as a new prompt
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
  std::map<TenantId, size_t> last_served_;  // the step in which each tenant's prompts last came first
  std::map<TenantId, size_t> last_turn_;    // when each tenant last began a turn, or had one ended
  size_t turn_count_ = 0;
  Step step_;
  std::vector<Sequence*> scheduled_;  // for each of the step's runs
  std::vector<Replay> replays_;       // for the next step
  size_t step_count_ = 0;
  size_t preemptions_ = 0;
};

}  // namespace samovar
