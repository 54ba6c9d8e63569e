// Seeded random traffic on a fake back end, and small helpers for the engine's tests.
#pragma once

#include <gtest/gtest.h>

#include <condition_variable>
#include <map>
#include <mutex>

#include "backends/check/random_plan.h"
#include "engine/fake_draft_model.h"

namespace samovar::test {

using Tokens = std::vector<TokenId>;

inline Tokens text(size_t count, unsigned seed) { return random_tokens(count, kFakeVocabulary - 1, seed); }

inline Tokens operator+(Tokens left, const Tokens& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

inline SchedulerOptions room(size_t context, size_t pages, size_t parallel = 4, size_t rows = 64) {
  return {{.rows = rows, .outputs = parallel, .context = context, .pages = pages}, parallel};
}

// Records the tokens and logits that a request's callbacks receive.
struct Transcript {
  Tokens tokens;
  std::vector<std::pair<size_t, float>> logits;

  Request listen(Request request) {
    request.on_token = [this](TokenId token) {
      tokens.push_back(token);
      return true;
    };
    request.on_logits = [this](size_t slot, std::span<const float> row) {
      logits.emplace_back(slot, row[0] + 4 * row[1]);
    };
    return request;
  }

  bool starts(const Transcript& whole) const {
    return std::ranges::mismatch(tokens, whole.tokens).in1 == tokens.end() &&
           std::ranges::mismatch(logits, whole.logits).in1 == logits.end();
  }
};

// Stands in for a slow grammar: a mask worker waits here until the test lets it go on.
class Gate {
 public:
  void wait() {
    std::unique_lock lock(mutex_);
    wakeup_.wait(lock, [this, round = round_] { return is_open_ || round_ != round; });
  }

  // Releases only the threads that are waiting now.
  void let_pass() {
    const std::lock_guard lock(mutex_);
    ++round_;
    wakeup_.notify_all();
  }

  void open() {
    const std::lock_guard lock(mutex_);
    is_open_ = true;
    wakeup_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable wakeup_;
  size_t round_ = 0;
  bool is_open_ = false;
};

// Requests arrive, share prefixes, continue each other and are cancelled at random, in a pool that is often too small.
// Each must give the same tokens and logits as when it runs alone. Half of the seeds draft aggressively by prompt
// look-up, and a third with a draft model. Some have sliding windows, recurrent states or both, and in some the grammar
// masks come late. One seed in five has pictures.
class RandomTraffic {
 public:
  // With a store, requests use the disk cache. The same seed begins with the same requests.
  explicit RandomTraffic(unsigned seed, disk::Store* store = nullptr)
      : random_(seed),
        store_(store),
        has_late_masks_(seed % 9 == 0),
        has_pictures_(seed % 5 == 3),
        options_(random_room()),
        fake_(options_, {.prompt_lookup = seed % 2 == 0, .token_cost = 0.001}, draft_model(seed)) {
    fake_.backend->may_wait = store != nullptr || has_late_masks_ || has_pictures_;
  }

  RandomTraffic(const RandomTraffic&) = delete;
  RandomTraffic& operator=(const RandomTraffic&) = delete;
  ~RandomTraffic() { gate_->open(); }

  void run() {
    for (size_t step = 0; clients_.size() < kClients || !fake_.engine.is_idle(); ++step) {
      ASSERT_LT(step, 100'000) << "the requests never finish";
      while (clients_.size() < kClients && below(6) == 0) arrive();
      if (below(40) == 0) fake_.engine.cancel(id_at<RequestId>(below(kClients)));
      if (below(50) == 0) run_short_of_memory();
      if (step % 4 == 0) gate_->let_pass();
      for (const Outcome& outcome : fake_.engine.step()) check(outcome);
    }
    EXPECT_EQ(ended_, kClients);
    PrefixTree& tree = fake_.engine.scheduler().tree();
    EXPECT_EQ(tree.available(), options_.limits.pages);
    tree.take_copies();
    tree.shrink(SIZE_MAX);
    EXPECT_EQ(tree.pool().free_count(), options_.limits.pages);
  }

  size_t preemptions() { return fake_.engine.scheduler().preemption_count(); }
  size_t restored_tokens() const { return restored_tokens_; }

 private:
  static constexpr size_t kClients = 25;
  static constexpr size_t kLongestSpan = 42;

  struct Client {
    Request request;
    Transcript transcript;
  };

  size_t below(size_t limit) { return random_() % limit; }

  std::unique_ptr<Drafter> draft_model(unsigned seed) const {
    if (seed % 3 != 0) return nullptr;
    return std::make_unique<FakeDraftModel>(FakeDraftModel::Options{.context = options_.limits.context,
                                                                    .sequences = 1 + seed % 4,
                                                                    .is_recurrent = seed % 5 < 2,
                                                                    .spoils_every = 23});
  }

  SchedulerOptions random_room() {
    const size_t context = 100 + below(400);
    const size_t parallel = 1 + below(6);
    const size_t pages = pages_for(context) + (below(3) == 0 ? 0 : below(20));
    SchedulerOptions options = room(context, pages, parallel, parallel + 1 + below(100));
    if (has_pictures_) {
      options.limits.rows += kLongestSpan;
      options.needs_whole_spans = below(2) == 0;
    }
    options.limits.outputs += below(options.limits.rows - parallel);
    if (below(3) == 0) return with_shape(options, {});
    const CacheShape shape{{.full = 1, .window = below(3), .state = below(2) * below(6)}, 1 + below(150)};
    options.limits.pages += below(4) * shape.resume_state_cost(context);
    return with_shape(options, shape);
  }

  // Pictures of a few shapes: small, tiled, and a grid.
  void add_pictures(Tokens& prompt, std::vector<MediaInput>& media) {
    Request request{.prompt = prompt, .media = media};
    while (below(2) == 0) {
      const std::string name = std::to_string(below(3));
      const size_t shape = below(3);
      if (shape == 0) add_picture(request, name, 3);
      if (shape == 1) add_picture(request, name, 20, 3);
      if (shape == 2) add_picture(request, name, kLongestSpan, 1, 7);
    }
    prompt = request.prompt;
    media = request.media;
  }

  // Keeps up to `length` tokens, with no part of a picture, and with text after the last one.
  static void cut(Tokens& prompt, std::vector<MediaInput>& media, size_t length) {
    const MediaLayout layout(prompt, media);
    if (length > 0 &&
        layout.whole_pictures({length - 1, length}).first < length - 1 + is_media_token(prompt[length - 1]))
      length = layout.whole_pictures({length - 1, length}).first;
    prompt.resize(length);
    if (const MediaSpan* dropped = layout.next_span(length)) media.resize(layout.input_of(*dropped));
  }

  void arrive() {
    Tokens prompt;
    std::vector<MediaInput> media;
    if (!clients_.empty() && below(4) != 0) {
      const Client& earlier = clients_.at(id_at<RequestId>(below(clients_.size())));
      prompt = earlier.request.prompt + earlier.transcript.tokens;
      media = earlier.request.media;
      if (below(2) == 0)
        cut(prompt, media, below(2) == 0 ? below(prompt.size()) : prompt.size() / kPageTokens * kPageTokens);
    }
    const size_t added = prompt.empty() ? 1 + below(200) : below(2) * below(90);
    prompt = prompt + text(added, below(3));
    if (has_pictures_) add_pictures(prompt, media);
    cut(prompt, media, std::min(prompt.size(), options_.limits.context));
    if (media.empty() && below(30) == 0) prompt[below(prompt.size())] = kNanToken;

    Request request{.prompt = prompt,
                    .max_tokens = below(below(8) == 0 ? 500 : 150),
                    .sampling = {.seed = below(2)},
                    .owner = {id_at<TenantId>(below(5) < 3 ? 0 : below(4)), below(7) / 6},
                    .reuses_cache = below(8) > 0,
                    .saves_snapshots = below(10) > 0,
                    .media = media};
    if (media.empty() && below(8) == 0) request.logits_from = below(prompt.size());
    while (below(2) == 0) request.boundaries.push_back(below(prompt.size() + 1));
    if (below(5) == 0) request.shift_keep_tokens = below(80);
    Client& client = clients_[id_at<RequestId>(clients_.size())] = {request};
    if (has_late_masks_ && clients_.size() % 8 == 0) {
      request.prepare_mask = [gate = gate_, count = std::make_shared<size_t>()] {
        if (++*count % 16 == 0) gate->wait();
        return true;
      };
    }
    if (store_ != nullptr)
      request.disk_lease = store_->lease_for({.tenant = {std::to_string(index_of(request.owner.tenant))}});
    fake_.engine.submit(client.transcript.listen(request));
  }

  void run_short_of_memory() {
    fake_.free_memory = 0;
    fake_.engine.trim_cache_if_memory_is_low();
    fake_.free_memory = UINT64_MAX;
  }

  // How a context is shifted depends on the model's shape, so the solo run has the same.
  void check(const Outcome& outcome) {
    ++ended_;
    restored_tokens_ += outcome.restored_prompt_tokens;
    const Client& client = clients_.at(outcome.request);
    const SchedulerOptions plain = room(options_.limits.context, pages_for(options_.limits.context), 1);
    Transcript alone;
    FakeEngine solo(client.request.shift_keep_tokens ? with_shape(plain, options_.shape) : plain);
    solo.backend->may_wait = has_pictures_;
    solo.engine.submit(alone.listen(client.request));
    const Ending ending = solo.finish().front().ending;
    EXPECT_TRUE(client.transcript.starts(alone));
    if (outcome.ending == Ending::cancelled) return;
    EXPECT_EQ(outcome.ending, ending);
    EXPECT_TRUE(alone.starts(client.transcript));
  }

  std::mt19937 random_;
  disk::Store* store_;
  bool has_late_masks_;
  bool has_pictures_;
  std::shared_ptr<Gate> gate_ = std::make_shared<Gate>();
  SchedulerOptions options_;
  FakeEngine fake_;
  std::map<RequestId, Client> clients_;
  size_t ended_ = 0;
  size_t restored_tokens_ = 0;
};

}  // namespace samovar::test
