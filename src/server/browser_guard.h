// Keeps web pages that the user happens to have open from using the server. It checks Origin against cross-origin
// requests (CORS), and Host against DNS rebinding, in which a page points its own name at this machine.
#pragma once

#include <string>
#include <vector>

#include "server/http/exchange.h"

namespace samovar::server {

struct BrowserGuard {
  std::vector<std::string> origins;  // as in "https://example.org"; "localhost" for all on this machine; "*" for all
  std::vector<std::string> hosts;    // without ports; "*" for all
  bool checks_host = true;           // off on a public address, whose names the server cannot know
  std::string methods = "GET, POST, DELETE";  // that the allowed origins may use
  std::string headers = "*";                  // that the allowed origins may send
  bool allows_credentials = false;            // cookies, which a proxy in front may want

  // Throws a 403, or adds the headers that let an allowed origin read the response.
  void check(Exchange& exchange) const;
};

// Answers a CORS preflight request (OPTIONS), once check() has added its headers.
void answer_preflight(Exchange& exchange);

}  // namespace samovar::server
