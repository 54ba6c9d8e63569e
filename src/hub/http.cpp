#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <exception>

#include "base/sizes.h"
#include "hub/environment.h"

namespace samovar::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxRedirects = 10;
constexpr std::chrono::seconds kLongestConnect{20};

class Url {
 public:
  explicit Url(const std::string& text) { go_to(text); }

  void go_to(const std::string& link) {
    if (!url_ || curl_url_set(url_.get(), CURLUPART_URL, link.c_str(), 0) != CURLUE_OK) {
      fail("The hub's address, or one that it gave, is not a valid URL. Check HF_ENDPOINT.");
    }
  }

  std::string part(CURLUPart which) const {
    char* text = nullptr;
    curl_url_get(url_.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return text != nullptr ? text : "";
  }

  std::string origin() const {
    const std::string port = part(CURLUPART_PORT);
    return part(CURLUPART_SCHEME) + "://" + part(CURLUPART_HOST) + (port.empty() ? "" : ":" + port);
  }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url_{curl_url(), curl_url_cleanup};
};

// One request's state, for libcurl's callbacks. An exception must not unwind through C, so it is stored in `failure`.
struct Transfer {
  CURL* handle;
  const HttpClient::Receiver* receive;
  Clock::duration stall_limit;
  Response response;
  Clock::time_point last_heard = Clock::now();
  size_t skipped_bytes = 0;
  bool had_enough = false;
  std::exception_ptr failure;

  void read_headers() {
    if (response.status != 0) return;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &response.status);
    curl_off_t seconds = 0;
    curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
    response.retry_after = std::chrono::seconds(std::max<curl_off_t>(seconds, 0));
    for (curl_header* at = nullptr; (at = curl_easy_nextheader(handle, CURLH_HEADER, -1, at)) != nullptr;) {
      std::string name = at->name;
      std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
      std::string& value = response.headers[name];
      value += (value.empty() ? "" : ", ") + std::string(at->value);
    }
  }

  bool take(std::string_view piece) {
    read_headers();
    if (response.succeeded()) return (*receive)(response, piece);
    // Reading a redirect's short body to its end keeps the connection usable.
    skipped_bytes += piece.size();
    return skipped_bytes < kMiB;
  }
};

size_t on_body(char* data, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    transfer.had_enough = !transfer.take({data, size});
  } catch (...) {
    transfer.failure = std::current_exception();
  }
  transfer.last_heard = Clock::now();
  return transfer.had_enough || transfer.failure ? 0 : size;
}

int on_tick(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  const auto& transfer = *static_cast<const Transfer*>(context);
  return Clock::now() - transfer.last_heard > transfer.stall_limit ? 1 : 0;
}

[[noreturn]] void fail_transfer(CURLcode code, std::string detail, const std::string& origin) {
  // libcurl's message quotes a malformed proxy URL in full, including its password.
  if (detail.empty() || detail.find('@') != std::string::npos) detail = curl_easy_strerror(code);
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    fail("Cannot verify the certificate of {} ({}). Set SSL_CERT_FILE to a file with its authority's certificate.",
         origin, detail);
  }
  if (code == CURLE_ABORTED_BY_CALLBACK) detail = "silent for longer than HF_HUB_DOWNLOAD_TIMEOUT";
  throw Unreachable(fmt::format("The connection to {} failed ({}).", origin, detail));
}

std::string escape_all_but(std::string_view text, std::string_view marks) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = byte < 0x80 && (std::isalnum(byte) != 0 || marks.find(c) != std::string_view::npos);
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : std::string();
}

void HttpClient::HandleDeleter::operator()(void* handle) const { curl_easy_cleanup(handle); }

HttpClient::HttpClient(const std::string& hub_url, std::string token, std::chrono::seconds stall_limit)
    : handle_(curl_easy_init()),
      hub_origin_(Url(hub_url).origin()),
      token_(std::move(token)),
      stall_limit_(stall_limit) {
  if (!handle_) fail("libcurl cannot start. Check its installation.");
}

Response HttpClient::get(const std::string& url, const std::string& range, const Receiver& receive) {
  return follow(url, range, &receive);
}

Response HttpClient::head(const std::string& url) { return follow(url, "", nullptr); }

Response HttpClient::follow(std::string url, const std::string& range, const Receiver* receive) {
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    Response response = perform(url, range, receive);
    if (response.status / 100 != 3 || response.header("location").empty()) return response;
    url = resolve_url(url, response.header("location"));
    if (receive == nullptr && Url(url).origin() != hub_origin_) return response;
  }
  fail("{} redirects more than {} times. Check HF_ENDPOINT and the proxy.", hub_origin_, kMaxRedirects);
}

void HttpClient::configure(const std::string& url) {
  CURL* handle = handle_.get();
  curl_easy_reset(handle);
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "samovar");
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, static_cast<long>(256 * kKiB));
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, static_cast<long>(std::min(stall_limit_, kLongestConnect).count()));

  // The curl command reads these variables, but libcurl does not.
  const std::string bundle = first_variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  if (!bundle.empty()) curl_easy_setopt(handle, CURLOPT_CAINFO, bundle.c_str());
  const std::string certificates = first_variable({"SSL_CERT_DIR"});
  if (!certificates.empty()) curl_easy_setopt(handle, CURLOPT_CAPATH, certificates.c_str());

  // libcurl reads every proxy variable except upper-case HTTP_PROXY.
  const std::string proxy = first_variable({"http_proxy", "HTTP_PROXY"});
  if (!proxy.empty() && url.starts_with("http://")) curl_easy_setopt(handle, CURLOPT_PROXY, proxy.c_str());
}

Response HttpClient::perform(const std::string& url, const std::string& range, const Receiver* receive) {
  CURL* handle = handle_.get();
  Transfer transfer{handle, receive, stall_limit_, {.origin = Url(url).origin()}};
  const std::string& origin = transfer.response.origin;
  if (!origin.starts_with("https://") && !(origin.starts_with("http://") && hub_origin_.starts_with("http://"))) {
    fail("{} points to {}, which is not HTTPS. Check HF_ENDPOINT and the proxy.", hub_origin_, origin);
  }

  configure(url);
  if (receive == nullptr) curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);
  if (!range.empty()) curl_easy_setopt(handle, CURLOPT_RANGE, range.c_str());
  if (has_token() && origin == hub_origin_) {
    curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_tick);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);

  const CURLcode code = curl_easy_perform(handle);
  transfer.read_headers();
  curl_easy_reset(handle);  // the handle holds pointers to this function's locals
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK && !transfer.had_enough) fail_transfer(code, detail.data(), origin);
  return std::move(transfer.response);
}

std::string escape_url_path(std::string_view path) { return escape_all_but(path, "-._/"); }

std::string escape_url_component(std::string_view text) { return escape_all_but(text, "-._"); }

std::string resolve_url(const std::string& base, const std::string& link) {
  Url url(base);
  url.go_to(link);
  return url.part(CURLUPART_URL);
}

}  // namespace samovar::hub
