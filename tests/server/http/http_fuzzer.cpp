// The input is all that a client sends on one connection before it stops writing.
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "api/http_error.h"
#include "server/http/exchange.h"
#include "support/fuzzer.h"

namespace samovar::test {

std::vector<std::string> fuzz_seeds() {
  return {"GET /health?a=b HTTP/1.1\r\nHost: localhost\r\n\r\nHEAD / HTTP/1.0\r\n\r\n",
          "POST /v1/messages HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue\r\nOrigin: null\r\n\r\n{}",
          "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;a=b\r\n{\r\n1\r\n}\r\n0\r\nOrigin: a\r\n\r\n"};
}

std::vector<std::string> fuzz_words() {
  return words_in(
      "\r\n \r\n\t Content-Length: Transfer-Encoding: Content-Encoding: Connection: Origin: close gzip "
      "ffffffffffffffff 18446744073709551615 -1");
}

void fuzz(std::string_view input) {
  using namespace server;
  static HttpSharedState commons{{.body = 256}};
  std::array<int, 2> ends{};
  ensure(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "tests can make sockets");
  const Descriptor client(ends[0]);
  Connection connection(Socket(Descriptor(ends[1]), nullptr), commons);
  ensure(write(client.number(), input.data(), input.size()) >= 0, "the socket takes the input");
  shutdown(client.number(), SHUT_WR);
  try {
    for (bool goes_on = true; goes_on;) {
      Exchange exchange(connection);
      exchange.read_head();
      const std::string body = exchange.read_body([](size_t /*least*/, size_t most) { return most; });
      ensure(body.size() <= commons.limits.body, "a body keeps to the limit");
      exchange.add_header("Access-Control-Allow-Origin", exchange.header("Origin").value_or(""));
      exchange.respond(200, "text/plain", exchange.path());
      goes_on = exchange.keeps_alive();
      std::array<char, 16 * kKiB> response;
      while (read(client.number(), response.data(), response.size()) > 0) continue;
    }
  } catch (const ConnectionLost&) {  // the input has ended
  }
}

}  // namespace samovar::test
