// One repository on the hub, pinned to the commit that a revision points to at construction. Transient failures are
// retried with exponential backoff, and a broken transfer resumes at the byte where it stopped. Throws Unreachable when
// it gives up.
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

  // The file's entry in the listing. If the listing lacks its checksum, that is fetched with a HEAD request.
  ListedFile describe(const std::string& path);

  // Passes the bytes [begin, end) to `sink`, once and in order, whether or not the server supports Range requests.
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
  // Repeats `attempt` while it throws Unreachable. The count of failures restarts whenever `*position` has advanced.
  void with_retries(const std::function<void()>& attempt, const uint64_t* position = nullptr);

  std::string repository_;
  std::string endpoint_;
  HttpClient http_;
  bool has_answered_ = false;
  std::string commit_;
  Listing listing_;
};

}  // namespace samovar::hub
