#include "server/http/socket.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "api/http_error.h"
#include "base/sizes.h"
#include "base/strings.h"

namespace samovar::server {
namespace {

constexpr size_t kLargestRead = 16 * kKiB;  // a whole TLS record, so that OpenSSL buffers nothing that poll() misses

void turn_on(const Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.number(), level, option, &on, sizeof on);
}

std::shared_ptr<SSL_CTX> load_tls(const TlsFiles& files) {
  std::shared_ptr<SSL_CTX> tls(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(tls.get(), TLS1_2_VERSION);
  SSL_CTX_set_mode(tls.get(), SSL_MODE_ENABLE_PARTIAL_WRITE);
  SSL_CTX_set_default_passwd_cb(tls.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(tls.get(), files.certificate.c_str()) != 1) {
    fail("{} cannot be read as a PEM certificate. Check --ssl-cert-file.", files.certificate.string());
  }
  if (SSL_CTX_use_PrivateKey_file(tls.get(), files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(tls.get()) != 1) {
    fail("{} is not the certificate's key in PEM, without a password. Check --ssl-key-file.", files.key.string());
  }
  return tls;
}

std::string_view without_brackets(std::string_view host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

}  // namespace

bool is_loopback_host(std::string_view host) {
  const std::string name = lower_cased(without_brackets(host));
  in_addr address{};
  if (inet_pton(AF_INET, name.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  return name == "::1" || name == "localhost" || name.ends_with(".localhost");
}

Socket::Socket(Descriptor descriptor, SSL_CTX* tls) : descriptor_(std::move(descriptor)) {
  turn_on(descriptor_, IPPROTO_TCP, TCP_NODELAY);
  turn_on(descriptor_, SOL_SOCKET, SO_KEEPALIVE);
  if (tls == nullptr) return;
  tls_.reset(SSL_new(tls), SSL_free);
  if (!tls_) throw std::bad_alloc();
  SSL_set_fd(tls_.get(), descriptor_.number());
  SSL_set_accept_state(tls_.get());
}

// Interprets the result of a read or write. Returns the bytes transferred, or 0 if the call would block. With TLS, a
// read may have to wait until the socket is writable, and the reverse.
size_t Socket::check_transfer(ssize_t count, bool was_writing) {
  waits_to_write_ = was_writing;
  if (count > 0) return count;
  if (!tls_) {
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    throw ConnectionLost();
  }
  const int cause = SSL_get_error(tls_.get(), static_cast<int>(count));
  ERR_clear_error();
  waits_to_write_ = cause == SSL_ERROR_WANT_WRITE;
  if (waits_to_write_ || cause == SSL_ERROR_WANT_READ) return 0;
  throw ConnectionLost();
}

size_t Socket::read_into(std::string& buffer) {
  std::array<char, kLargestRead> bytes;
  const size_t count = check_transfer(
      tls_ ? SSL_read(tls_.get(), bytes.data(), bytes.size()) : read(descriptor_.number(), bytes.data(), bytes.size()),
      false);
  buffer.append(bytes.data(), count);
  return count;
}

size_t Socket::write(std::string_view bytes) {
  const auto size = static_cast<int>(std::min(bytes.size(), kMiB));
  return check_transfer(
      tls_ ? SSL_write(tls_.get(), bytes.data(), size) : ::write(descriptor_.number(), bytes.data(), size), true);
}

void Socket::end_writing() {
  if (tls_) SSL_shutdown(tls_.get());
  ERR_clear_error();
  shutdown(descriptor_.number(), SHUT_WR);
}

Listener::Listener(const std::string& host, uint16_t port, const std::optional<TlsFiles>& tls)
    : tls_(tls ? load_tls(*tls) : nullptr) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int problem =
      getaddrinfo(std::string(without_brackets(host)).c_str(), std::to_string(port).c_str(), &wanted, &found);
  if (problem != 0 || found == nullptr) fail("--host {} names no address ({}).", host, gai_strerror(problem));
  const std::shared_ptr<addrinfo> addresses(found, freeaddrinfo);
  // If the name has both IPv4 and IPv6 addresses, use IPv4, which every client tries.
  for (addrinfo* other = found; other != nullptr && found->ai_family != AF_INET; other = other->ai_next) {
    if (other->ai_family == AF_INET) found = other;
  }

  descriptor_ = Descriptor(socket(found->ai_family, SOCK_STREAM, 0));
  turn_on(descriptor_, SOL_SOCKET, SO_REUSEADDR);
  if (bind(descriptor_.number(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(descriptor_.number(), SOMAXCONN) != 0) {
    fail("Cannot listen on {} port {} ({}). Choose another --port or --host.", host, port,
         std::generic_category().message(errno));
  }

  std::array<char, NI_MAXHOST> address{};
  std::array<char, NI_MAXSERV> number{};
  getsockname(descriptor_.number(), found->ai_addr, &found->ai_addrlen);
  getnameinfo(found->ai_addr, found->ai_addrlen, address.data(), address.size(), number.data(), number.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  is_loopback_ = is_loopback_host(address.data());
  url_ = fmt::format("{}://{}:{}", tls ? "https" : "http",
                     found->ai_family == AF_INET ? address.data() : fmt::format("[{}]", address.data()), number.data());
}

std::optional<Socket> Listener::accept() {
  Descriptor accepted(::accept(descriptor_.number(), nullptr, nullptr));
  if (accepted.number() < 0) return {};
  return Socket(std::move(accepted), tls_.get());
}

}  // namespace samovar::server
