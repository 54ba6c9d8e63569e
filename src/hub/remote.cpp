#include "hub/remote.h"

#include <algorithm>
#include <charconv>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/progress.h"
#include "base/sizes.h"
#include "hub/environment.h"

namespace samovar::hub {
namespace {

constexpr int kMaxFailures = 5;
constexpr std::chrono::milliseconds kFirstPause{250};
constexpr std::chrono::seconds kLongestPause{310};  // the hub counts requests in windows of five minutes
constexpr size_t kLargestPage = 64 * kMiB;
constexpr int kMaxPages = 1000;
constexpr size_t kMaxFiles = 200'000;

std::optional<uint64_t> leading_number(std::string_view text) {
  uint64_t number = 0;
  const bool found = std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
  return found ? std::optional(number) : std::nullopt;
}

// A response that asks the client to retry later: HTTP 408, 429 or 5xx.
struct RetryLater : Unreachable {
  RetryLater(const std::string& answer, std::chrono::seconds wanted, bool limits_rate)
      : Unreachable(answer), pause(wanted), is_rate_limit(limits_rate) {}

  std::chrono::seconds pause;
  bool is_rate_limit;
};

// The hub sends `RateLimit: "api";r=0;t=10`: no request remains, for 10 seconds. Mirrors send Retry-After.
std::chrono::seconds requested_pause(const Response& response) {
  std::string limits = response.header("ratelimit");
  std::erase(limits, ' ');
  constexpr std::string_view kUsedUp = ";r=0;t=";
  const size_t at = limits.find(kUsedUp);
  const auto seconds = at != std::string::npos ? leading_number(limits.substr(at + kUsedUp.size())) : std::nullopt;
  if (!seconds) return response.retry_after;
  return std::chrono::seconds(std::min<uint64_t>(*seconds, INT32_MAX) + 1);  // the hub rounds down
}

// From a header such as `<first>; rel="prev", <second>; rel="next"`.
std::string next_link(const std::string& links) {
  const size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  if (relation == std::string::npos) return {};
  const size_t open = links.rfind('<', relation);
  const size_t close = links.find('>', open);
  return close < relation ? links.substr(open + 1, close - open - 1) : std::string();
}

// Where in the file a response's body starts. A server that ignores the range starts at 0.
uint64_t body_offset(const Response& response, uint64_t requested) {
  if (response.status != 206) return 0;
  constexpr std::string_view kUnit = "bytes ";
  const std::string range = response.header("content-range");
  const auto offset = range.starts_with(kUnit) ? leading_number(range.substr(kUnit.size())) : std::nullopt;
  if (!offset || *offset > requested) {
    fail("{} sent another part of the file than was asked for. Check HF_ENDPOINT and the proxy.", response.origin);
  }
  return *offset;
}

}  // namespace

Remote::Remote(const ModelName& name)
    : repository_(name.repository), endpoint_(endpoint()), http_(endpoint_, access_token(), stall_limit()) {
  const std::string api = endpoint_ + "/api/models/" + repository_;
  const std::string revision = escape_url_component(name.revision.empty() ? kMainBranch : name.revision);
  const std::string subject = ModelName{.repository = repository_, .revision = name.revision}.text();
  commit_ = parse_commit(get_page(api + "/revision/" + revision, subject).body, http_.hub_origin());
  std::string url = api + "/tree/" + commit_ + "?recursive=true";
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == kMaxPages || listing_.size() > kMaxFiles) {
      fail("{} lists more than {} files or {} pages of them. Download the model by hand and use -m.", repository_,
           kMaxFiles, kMaxPages);
    }
    Page page = get_page(url, subject);
    add_tree_page(listing_, page.body, http_.hub_origin());
    url = std::move(page.next);
  }
}

ListedFile Remote::describe(const std::string& path) {
  const auto entry = listing_.find(path);
  if (entry == listing_.end()) {
    fail("{} lacks {}, which is part of the model. Its upload is incomplete; choose another model.", repository_, path);
  }
  ListedFile& file = entry->second;
  if (!file.checksum.empty()) return file;

  Response response;
  with_retries([&] {
    response = http_.head(file_url(path));
    if (response.status / 100 != 3) check_status(response, path + " in " + repository_);
  });
  std::string tag = response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  tag.erase(0, tag.starts_with("W/") ? 2 : 0);
  std::erase(tag, '"');
  if (!is_sha256(tag)) {
    fail("{} gives no SHA-256 for {}, so it cannot be verified. Check HF_ENDPOINT.", response.origin, path);
  }
  file.checksum = tag;
  return file;
}

void Remote::read(const std::string& path, uint64_t begin, uint64_t end, const Sink& sink) {
  uint64_t position = begin;
  const auto attempt = [&] {
    std::optional<uint64_t> offset;  // in the file, of the next byte to arrive
    const auto receive = [&](const Response& response, std::string_view piece) {
      if (!offset) offset = body_offset(response, position);
      const uint64_t start = std::exchange(*offset, *offset + piece.size());
      if (*offset > position && position < end) {
        piece = piece.substr(position - start, end - position);
        sink(piece);
        position += piece.size();
      }
      return *offset <= end;
    };
    const bool whole = position == 0 && end == listing_.at(path).size;
    const Response response = http_.get(file_url(path), whole ? "" : fmt::format("{}-{}", position, end - 1), receive);
    check_status(response, path + " in " + repository_);
    if (position < end) throw Unreachable(fmt::format("{} sent only part of {}.", response.origin, path));
  };
  with_retries(
      [&] {
        if (position < end) attempt();
      },
      &position);
}

Remote::Page Remote::get_page(const std::string& url, const std::string& subject) {
  Page page;
  with_retries([&] {
    page.body.clear();
    const Response response = http_.get(url, "", [&](const Response& from, std::string_view piece) {
      page.body += piece;
      if (page.body.size() <= kLargestPage) return true;
      fail("{} answered with more than {} of text. Check HF_ENDPOINT.", from.origin, format_bytes(kLargestPage));
    });
    check_status(response, subject);
    const std::string link = next_link(response.header("link"));
    if (!link.empty()) page.next = resolve_url(url, link);
  });
  return page;
}

std::string Remote::file_url(const std::string& path) const {
  return fmt::format("{}/{}/resolve/{}/{}", endpoint_, repository_, commit_, escape_url_path(path));
}

void Remote::check_status(const Response& response, const std::string& subject) {
  has_answered_ = true;
  if (response.succeeded()) return;
  const long status = response.status;
  const std::string answer = fmt::format("{} answered HTTP {} for {}", response.origin, status, subject);
  if (status == 429) throw RetryLater(answer + ": its rate limit is reached.", requested_pause(response), true);
  if (status == 408 || status >= 500) throw RetryLater(answer + ".", requested_pause(response), false);
  if (status == 404) fail("{}: it does not exist. Check the name's spelling.", answer);
  if (status == 407) fail("{}: the proxy wants a login. Write it as user:password@ in the proxy's address.", answer);
  if ((status != 401 && status != 403) || response.origin != http_.hub_origin()) {
    fail("{}. Check HF_ENDPOINT and the proxy, or try again later.", answer);
  }
  const std::string_view remedy =
      http_.has_token() ? "check that the token (HF_TOKEN) may read it" : "set HF_TOKEN to a token that may read it";
  if (response.header("x-error-code") == "GatedRepo") {
    fail("{}: the model is gated. Accept its terms at {}/{}, and {}.", answer, response.origin, repository_, remedy);
  }
  // To hide which private repositories exist, the hub gives the same response for a misspelt name.
  fail("{}: it is private, gated or does not exist. Check the name's spelling, and {}.", answer, remedy);
}

std::string_view Remote::rate_advice() const {
  return http_.has_token() ? "The limit is shared by all that use this token (HF_TOKEN)."
                           : "Set HF_TOKEN to a token of your account, which has a higher limit.";
}

void Remote::with_retries(const std::function<void()>& attempt, const uint64_t* position) {
  for (int failures = 0;;) {
    const uint64_t before = position != nullptr ? *position : 0;
    try {
      return attempt();
    } catch (const Unreachable& fault) {
      failures = position != nullptr && *position > before ? 1 : failures + 1;
      const auto* busy = dynamic_cast<const RetryLater*>(&fault);
      const std::chrono::seconds pause = busy != nullptr ? busy->pause : std::chrono::seconds(0);
      const bool is_rate_limit = busy != nullptr && busy->is_rate_limit;
      const std::string when = pause.count() > 0 ? fmt::format(" in {} s", pause.count()) : "";
      // If the hub has never answered, there is probably no network, so fail at once.
      if (!has_answered_ || failures == kMaxFailures || pause > kLongestPause) {
        throw Unreachable(fmt::format(
            "Cannot download {}: {} {} Try again{}; a download goes on where it stopped.", repository_, fault.what(),
            is_rate_limit ? rate_advice() : "Check the network, the proxy and HF_ENDPOINT.", when));
      }
      std::string notice = fmt::format("{} Trying again{}.", fault.what(), when);
      if (is_rate_limit) notice += fmt::format(" {}", rate_advice());
      Progress::end_line();
      log_warning("{}", notice);
      std::this_thread::sleep_for(std::max<std::chrono::milliseconds>(kFirstPause * (1 << (failures - 1)), pause));
    }
  }
}

}  // namespace samovar::hub
