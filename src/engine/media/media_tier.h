// Supplies running requests with the rows of their pictures (vLLM's encoder cache). A picture is asked for only when a
// prefill is about to reach it, so one whose keys and values are cached is never looked at. Its rows come from memory,
// or else from the disk cache, or else from the encoder. The last two happen on another thread, one picture at a time,
// while the engine goes on with other requests. Tenants take turns at that, and share no rows.
//
// A request holds one picture at a time, and waits for nothing else while it does. If the held pictures fill the
// memory, further requests wait for room in the order in which they asked.
#pragma once

#include <chrono>
#include <future>
#include <map>
#include <memory>

#include "engine/request.h"
#include "engine/scheduler.h"

namespace samovar {

class MediaTier {
 public:
  // The rows in memory stay within `capacity` bytes, unless a single picture is larger.
  MediaTier(Scheduler& scheduler, std::unique_ptr<MediaEncoder> encoder, size_t capacity)
      : scheduler_(scheduler), encoder_(std::move(encoder)), capacity_(capacity) {}
  MediaTier(const MediaTier&) = delete;
  MediaTier& operator=(const MediaTier&) = delete;
  ~MediaTier() { stop_.request_stop(); }

  bool has_encoder() const { return encoder_ != nullptr; }

  // Before each step, call supply() for each request that has pictures, and then advance(). supply() gives the
  // scheduler the rows if they are ready, and returns whether the encoder has newly made them. It throws if the picture
  // cannot be encoded. The request must stay valid until its release().
  bool supply(RequestId id, const Request& request);
  void advance();

  // Call this before the request leaves the scheduler. An encoding that no other request needs is stopped.
  void release(RequestId id);

  bool is_pending(RequestId id) const;  // whether the request waits for rows that are not in memory
  bool is_encoding() const { return job_.valid(); }
  void await(std::chrono::milliseconds longest) const { job_.wait_for(longest); }

 private:
  using Key = std::pair<CacheOwner, std::string>;  // with the input's digest

  struct Encoded {
    std::vector<float> rows;
    bool is_new = false;  // from the encoder, and not yet counted for a request
  };

  struct Entry {
    size_t bytes = 0;
    size_t users = 0;
    size_t last_use = 0;
    Encoded encoded;
    std::exception_ptr failure;

    bool is_pending() const { return encoded.rows.empty() && !failure; }
  };

  // A request's need for one picture.
  struct Claim {
    const Request* request;
    size_t input;
    size_t asked_at;
    Entry* entry = nullptr;  // null while it waits for room

    const MediaInput& media() const { return request->media[input]; }
    Key key() const { return {request->owner, media().digest}; }
  };

  size_t bytes_of(const MediaInput& input) const { return input.row_count * encoder_->row_width() * sizeof(float); }
  bool has_room_for(const Claim& claim) const;
  void evict_beyond_capacity();
  void collect();
  void start_next();

  Scheduler& scheduler_;
  std::unique_ptr<MediaEncoder> encoder_;
  size_t capacity_;
  std::map<Key, Entry> entries_;
  std::map<RequestId, Claim> claims_;
  std::map<TenantId, size_t> last_turn_;
  size_t clock_ = 0;

  Key job_key_;
  std::stop_source stop_;
  std::future<Encoded> job_;  // last, since destroying it waits for a thread that uses the encoder
};

}  // namespace samovar
