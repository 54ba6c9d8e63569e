// Fetches a client's picture from a host that --media-urls allows. No request carries a cookie, a password or the hub's
// token, or goes through a proxy.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace samovar::cli {

// `hosts` has entries such as "example.com" for the usual ports, "10.0.0.5:9000", and "*" for every host with a public
// address. Each redirect must pass the same check. No error quotes the URL.
std::string download_picture(const std::vector<std::string>& hosts, std::string url, size_t max_bytes,
                             std::chrono::milliseconds max_time);

}  // namespace samovar::cli
