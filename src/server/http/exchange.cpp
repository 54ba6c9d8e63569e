#include "server/http/exchange.h"

#include <algorithm>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "api/http_error.h"
#include "base/percent_encoding.h"
#include "base/strings.h"

namespace samovar::server {
namespace {

namespace http = boost::beast::http;

constexpr size_t kMaxHeadDim = 64 * kKiB;
constexpr size_t kMaxHeaders = 256;  // a parsed header takes many times its size in memory
constexpr std::chrono::seconds kLongestHeadTime{10};
constexpr size_t kSlowestBodyRate = 10 * kKiB;  // bytes per second
constexpr size_t kSmallBody = 16 * kKiB;        // a body up to this size needs no memory reservation
constexpr size_t kResponsePiece = 32 * kKiB;
constexpr int kClientLeft = 499;  // as in nginx's logs

}  // namespace

struct Exchange::Parser : http::request_parser<http::string_body> {};

Exchange::Exchange(Connection& connection) : connection_(connection), parser_(std::make_unique<Parser>()) {
  parser_->header_limit(kMaxHeadDim);
  parser_->body_limit(connection.shared().limits.body);
}

Exchange::~Exchange() {
  try {
    report_status(kClientLeft);
  } catch (const std::bad_alloc&) {  // a destructor must not throw, so this status goes unreported
  }
}

void Exchange::report_status(int status) {
  if (listener_) std::exchange(listener_, nullptr)(status);
}

// Feeds the received bytes to the parser. Returns whether it consumed any.
bool Exchange::parse_unread() {
  std::string& unread = connection_.unread();
  if (unread.empty()) return false;
  boost::beast::error_code problem;
  const bool is_in_head = !parser_->is_header_done();
  const size_t used = parser_->put(boost::asio::buffer(unread), problem);
  if (is_in_head) {  // Beast's header limit does not count the lines that it has already consumed
    head_bytes_ += used;
    head_lines_ += std::ranges::count(std::string_view(unread).substr(0, used), '\n');
  }
  unread.erase(0, used);
  if (problem == http::error::body_limit) {
    throw HttpError(413, fmt::format("The request's body is larger than {}. --max-body sets this limit.",
                                     format_bytes(connection_.shared().limits.body)));
  }
  if (head_lines_ > kMaxHeaders + 2) {  // with the request line and the empty one
    throw HttpError(431, fmt::format("The request has more than {} headers.", kMaxHeaders));
  }
  if (problem == http::error::header_limit || head_bytes_ > kMaxHeadDim ||
      (problem == http::error::need_more && unread.size() + (is_in_head ? head_bytes_ : 0) > kMaxHeadDim)) {
    throw HttpError(431, fmt::format("The request's headers are larger than {}.", format_bytes(kMaxHeadDim)));
  }
  if (problem && problem != http::error::need_more) {
    throw HttpError(400, fmt::format("The request is not valid HTTP: {}.", problem.message()));
  }
  return used > 0;
}

void Exchange::read_head() {
  const auto deadline = Clock::now() + std::min(kLongestHeadTime, connection_.shared().limits.patience);
  while (!parser_->is_header_done()) {
    if (!parse_unread()) connection_.receive(deadline);
  }
  // Guards against request smuggling: with these headers, a proxy in front might see the request end elsewhere.
  const auto coding = header("Transfer-Encoding");
  if (coding && (header("Content-Length") || lower_cased(*coding) != "chunked" ||
                 parser_->get().count(http::field::transfer_encoding) > 1)) {
    close_afterwards();
    throw HttpError(400, "Transfer-Encoding can only be 'chunked', and not beside Content-Length.");
  }
}

std::string_view Exchange::method() const { return parser_->get().method_string(); }

std::string_view Exchange::path() const {
  const std::string_view target = parser_->get().target();
  return target.substr(0, target.find('?')).substr(prefix_size_);
}

std::optional<std::string> Exchange::query(std::string_view name) const {
  const std::string_view target = parser_->get().target();
  for (size_t start = target.find('?'); start != std::string_view::npos; start = target.find('&', start + 1)) {
    std::string pair(target.substr(start + 1, target.find('&', start + 1) - start - 1));
    std::ranges::replace(pair, '+', ' ');
    const size_t end = std::min(pair.find('='), pair.size());
    if (pair.substr(0, end) == name) return percent_decoded(pair.substr(std::min(end + 1, pair.size())));
  }
  return std::nullopt;
}

bool Exchange::strip_prefix(std::string_view prefix) {
  const std::string_view whole = path();
  if (!whole.starts_with(prefix) || (whole.size() > prefix.size() && whole[prefix.size()] != '/')) return false;
  prefix_size_ += prefix.size();
  return true;
}

std::optional<std::string_view> Exchange::header(std::string_view name) const {
  const auto field = parser_->get().find(name);
  return field == parser_->get().end() ? std::nullopt : std::optional<std::string_view>(field->value());
}

std::string Exchange::read_body(const MemoryReserver& reserve) {
  if (lower_cased(header("Content-Encoding").value_or("identity")) != "identity") {
    throw HttpError(415, "The request's body is compressed. Send it as it is.");
  }
  const HttpSharedState& shared = connection_.shared();
  size_t room = kSmallBody;
  if (const size_t length = parser_->content_length().value_or(0); length > room) room = reserve(length, length);
  if (!parser_->is_done() && lower_cased(header("Expect").value_or("")) == "100-continue") {
    connection_.send("HTTP/1.1 100 Continue\r\n\r\n");
  }
  Clock::time_point deadline = Clock::now() + shared.limits.patience;
  while (!parser_->is_done()) {
    if (const size_t size = parser_->get().body().size(); size > room) {
      room = reserve(size, shared.limits.body);
      deadline = Clock::now() + shared.limits.patience;
    }
    if (parse_unread()) continue;
    const size_t count = connection_.receive(deadline);
    deadline = std::min(deadline + std::chrono::microseconds(count * 1'000'000 / kSlowestBodyRate),
                        Clock::now() + shared.limits.patience);
  }
  return std::move(parser_->get().body());
}

void Exchange::add_header(std::string_view name, std::string_view value) {
  headers_ += fmt::format("{}: {}\r\n", name, value.substr(0, value.find_first_of("\r\n")));
}

bool Exchange::is_chunked() const { return parser_->get().version() >= 11; }

std::string Exchange::head(int status) {
  has_responded_ = true;
  keeps_alive_ =
      may_keep_alive_ && parser_->is_done() && parser_->keep_alive() && !connection_.shared().draining.is_set();
  add_header("Connection", keeps_alive_ ? "keep-alive" : "close");
  add_header("Cache-Control", "no-store");
  add_header("X-Content-Type-Options", "nosniff");
  if (status == 503) add_header("Retry-After", "1");
  const std::string_view reason = http::obsolete_reason(http::int_to_status(status));
  return fmt::format("HTTP/1.1 {} {}\r\nServer: samovar\r\n{}\r\n", status, reason, headers_);
}

void Exchange::respond(int status, std::string_view content_type, std::string_view body) {
  report_status(status);
  add_header("Content-Type", content_type);
  add_header("Content-Length", std::to_string(body.size()));
  connection_.send(head(status).append(method() == "HEAD" ? "" : body));
}

void Exchange::respond_in_pieces(int status, std::string_view content_type,
                                 const std::function<void(const Sink&)>& write) {
  std::string unsent;
  write([&](std::string_view piece) {
    if (unsent.size() >= kResponsePiece && method() != "HEAD") {
      if (!has_responded_) begin_chunks(status, content_type);
      stream(unsent);
      unsent.clear();
    }
    unsent += piece;
  });
  if (!has_responded_) return respond(status, content_type, unsent);
  report_status(status);
  stream(unsent);
  end_stream();
}

void Exchange::begin_chunks(int status, std::string_view content_type) {
  add_header("Content-Type", content_type);
  if (is_chunked()) {
    add_header("Transfer-Encoding", "chunked");
  } else {
    close_afterwards();
  }
  connection_.send(head(status));
}

void Exchange::begin_stream() {
  add_header("X-Accel-Buffering", "no");  // for nginx
  begin_chunks(200, "text/event-stream; charset=utf-8");
}

void Exchange::stream(std::string_view text) {
  if (text.empty()) return;
  if (!is_chunked()) return connection_.send(text);
  std::string chunk;
  try {
    chunk = fmt::format("{:x}\r\n{}\r\n", text.size(), text);
  } catch (const std::bad_alloc&) {
    // The text may complete an event that is partly sent, so it must not be lost. This path allocates nothing: the
    // chunk's size line fits in a string's inline buffer.
    connection_.send(fmt::format("{:x}\r\n", text.size()));
    connection_.send(text);
    chunk = "\r\n";
  }
  connection_.send(chunk);
}

void Exchange::end_stream() {
  report_status(200);
  if (is_chunked()) connection_.send("0\r\n\r\n");
}

}  // namespace samovar::server
