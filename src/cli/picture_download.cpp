#include "cli/picture_download.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <memory>

#include "base/error.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "hub/environment.h"

namespace samovar::cli {
namespace {

constexpr int kMaxPictureRedirects = 5;

struct AddressBlock {
  uint32_t start;  // the first 32 bits of an address
  int bits;

  bool holds(uint32_t address) const { return (address ^ start) >> (32 - bits) == 0; }
};

// 0/8, 10/8, 100.64/10, 127/8, 169.254/16, 172.16/12, 192.0.0/24, 192.168/16, 198.18/15, and all from 224 on.
constexpr AddressBlock kLocalIpv4[] = {{0x00000000, 8},  {0x0A000000, 8},  {0x64400000, 10}, {0x7F000000, 8},
                                       {0xA9FE0000, 16}, {0xAC100000, 12}, {0xC0000000, 24}, {0xC0A80000, 16},
                                       {0xC6120000, 15}, {0xE0000000, 3}};
constexpr AddressBlock kGlobalIpv6{0x20000000, 3};
constexpr AddressBlock kTunnelsToIpv4[] = {{0x20010000, 32}, {0x20020000, 16}};  // Teredo and 6to4

bool is_public(const curl_sockaddr& target) {
  sockaddr_storage address{};
  std::memcpy(&address, &target.addr, std::min<size_t>(target.addrlen, sizeof address));
  uint32_t start = 0;
  const auto holds_it = [&start](const AddressBlock& block) { return block.holds(ntohl(start)); };
  if (target.family == AF_INET) {
    start = reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr;
    return std::ranges::none_of(kLocalIpv4, holds_it);
  }
  std::memcpy(&start, &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, sizeof start);
  return target.family == AF_INET6 && holds_it(kGlobalIpv6) && std::ranges::none_of(kTunnelsToIpv4, holds_it);
}

class PictureUrl {
 public:
  explicit PictureUrl(const std::string& text) {
    if (!url_ || text.find('\0') != std::string::npos ||
        curl_url_set(url_.get(), CURLUPART_URL, text.c_str(), CURLU_DISALLOW_USER) != CURLUE_OK)
      fail("Its URL, or one that it redirects to, is not valid or has a user name.");
  }

  CURLU* handle() const { return url_.get(); }

  bool is_named_in(const std::vector<std::string>& hosts) const {
    const std::string host = lower_cased(part(CURLUPART_HOST));
    const std::string port = part(CURLUPART_PORT);
    return std::ranges::count(hosts, host + ":" + port) > 0 ||
           ((port == "80" || port == "443") && std::ranges::count(hosts, host) > 0);
  }

 private:
  std::string part(CURLUPart which) const {
    char* text = nullptr;
    curl_url_get(url_.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return text != nullptr ? text : "";
  }

  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url_{curl_url(), curl_url_cleanup};
};

// One GET, which follows no redirect.
class PictureTransfer {
 public:
  PictureTransfer(const PictureUrl& url, bool needs_public_address, size_t max_bytes, std::chrono::milliseconds time)
      : needs_public_address_(needs_public_address), max_bytes_(max_bytes) {
    CURL* const handle = handle_.get();
    if (handle == nullptr) throw std::bad_alloc();
    curl_easy_setopt(handle, CURLOPT_CURLU, url.handle());
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "samovar");
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, std::max<long>(time.count(), 1));
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETDATA, this);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, this);
    const std::string bundle = hub::first_variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"});
    if (!bundle.empty()) curl_easy_setopt(handle, CURLOPT_CAINFO, bundle.c_str());
  }

  // Returns where the reply redirects to, or null if it has brought the file.
  const char* perform() {
    const CURLcode code = curl_easy_perform(handle_.get());
    if (failure_) std::rethrow_exception(failure_);
    if (code == CURLE_COULDNT_CONNECT && has_refused_address_)
      fail("Its host has no public address, and --media-urls does not name it.");
    if (code != CURLE_OK) fail("It cannot be fetched ({}). Send it as base64.", curl_easy_strerror(code));
    const char* next = nullptr;
    long status = 0;
    curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &next);
    curl_easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &status);
    if (next == nullptr && status != 200) fail("Its host answers with the status {}.", status);
    return next;
  }

  std::string take_file() { return std::move(file_); }

 private:
  // The address is checked here, after the name has been resolved, since a name may point anywhere.
  static curl_socket_t open_socket(void* context, curlsocktype /*purpose*/, curl_sockaddr* target) {
    auto& transfer = *static_cast<PictureTransfer*>(context);
    if (!transfer.needs_public_address_ || is_public(*target))
      return socket(target->family, target->socktype, target->protocol);
    transfer.has_refused_address_ = true;
    return CURL_SOCKET_BAD;
  }

  // An exception must not unwind through libcurl.
  static size_t receive(char* data, size_t /*one*/, size_t size, void* context) {
    auto& transfer = *static_cast<PictureTransfer*>(context);
    try {
      if (transfer.file_.size() + size > transfer.max_bytes_)
        fail("Its file has more than {}. Make it smaller.", format_bytes(transfer.max_bytes_));
      transfer.file_.append(data, size);
      return size;
    } catch (...) {
      transfer.failure_ = std::current_exception();
      return 0;
    }
  }

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
  bool needs_public_address_;
  size_t max_bytes_;
  bool has_refused_address_ = false;
  std::string file_;
  std::exception_ptr failure_;
};

}  // namespace

std::string download_picture(const std::vector<std::string>& hosts, std::string url, size_t max_bytes,
                             std::chrono::milliseconds max_time) {
  using Time = std::chrono::steady_clock;
  const Time::time_point deadline = Time::now() + max_time;
  for (int hop = 0; hop <= kMaxPictureRedirects; ++hop) {
    const PictureUrl parsed(url);
    const bool is_named = parsed.is_named_in(hosts);
    if (!is_named && std::ranges::count(hosts, "*") == 0)
      fail("{} a host or a port that --media-urls does not allow.", hop == 0 ? "Its URL has" : "It redirects to");
    PictureTransfer transfer(parsed, !is_named, max_bytes,
                             std::chrono::duration_cast<std::chrono::milliseconds>(deadline - Time::now()));
    const char* const next = transfer.perform();
    if (next == nullptr) return transfer.take_file();
    url = next;
  }
  fail("It redirects more than {} times.", kMaxPictureRedirects);
}

}  // namespace samovar::cli
