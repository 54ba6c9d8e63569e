// One repository on the hub, pinned to the commit that a revision names now. Passing faults are retried, and a
// transfer that breaks goes on from the byte where it stopped. Throws Unreachable once it gives up.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "hub/http.h"
#include "hub/listing.h"
#include "hub/model_name.h"

namespace samovar::hub {

class Remote {
 public:
  using Sink = std::function<void(std::string_view)>;

  explicit Remote(const ModelName& name);

  const std::string& commit() const { return commit_; }
  const Listing& listing() const { return listing_; }

  // The listing's entry, always with a checksum.
  ListedFile describe(const std::string& path);

  // Gives `sink` each byte from `begin` up to `end` once, in order, whether or not the server knows ranges.
  void read(const std::string& path, uint64_t begin, uint64_t end, const Sink& sink);

 private:
  struct Page {
    std::string body;
    std::string next;  // a URL, or empty on the last page
  };

  Page get_page(const std::string& url, const std::string& subject);
  std::string file_url(const std::string& path) const;
  // Throws unless the request succeeded. `subject` is what was asked for.
  void check_status(const Response& response, const std::string& subject);
  // Says how to get a higher rate limit.
  std::string_view rate_advice() const;
  // Repeats `attempt` until it returns. Only failures that leave `position` where it was count towards giving up.
  void persist(const std::function<void()>& attempt, const uint64_t* position = nullptr);

  std::string repository_;
  std::string endpoint_;
  HttpClient http_;
  bool has_answered_ = false;
  std::string commit_;
  Listing listing_;
};

}  // namespace samovar::hub
