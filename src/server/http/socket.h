// Non-blocking TCP sockets, with or without TLS. The process must ignore SIGPIPE.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "base/descriptor.h"

struct ssl_ctx_st;
struct ssl_st;

namespace samovar::server {

struct TlsFiles {
  std::filesystem::path certificate;
  std::filesystem::path key;
};

class Socket {
 public:
  Socket(Descriptor descriptor, ssl_ctx_st* tls);

  // Both return the number of bytes transferred, or throw ConnectionLost. After 0, poll awaited() and try again.
  size_t read_into(std::string& buffer);
  size_t write(std::string_view bytes);
  Awaited awaited() const { return {descriptor_.number(), waits_to_write_}; }

  void end_writing();

 private:
  size_t check_transfer(ssize_t count, bool was_writing);

  Descriptor descriptor_;
  std::shared_ptr<ssl_st> tls_;
  bool waits_to_write_ = false;
};

class Listener {
 public:
  // Port 0 picks any free port.
  Listener(const std::string& host, uint16_t port, const std::optional<TlsFiles>& tls);

  std::optional<Socket> accept();
  Awaited awaited() const { return {descriptor_.number()}; }
  void close() { descriptor_ = Descriptor(); }

  const std::string& url() const { return url_; }
  bool is_loopback() const { return is_loopback_; }

 private:
  Descriptor descriptor_;
  std::shared_ptr<ssl_ctx_st> tls_;
  std::string url_;
  bool is_loopback_ = false;
};

// Whether this name or address, without a port, can only mean this machine.
bool is_loopback_host(std::string_view host);

}  // namespace samovar::server
