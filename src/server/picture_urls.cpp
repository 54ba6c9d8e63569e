#include "server/picture_urls.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "base/error.h"
#include "base/percent_encoding.h"
#include "base/sizes.h"
#include "base/strings.h"

namespace samovar::server {
namespace {

constexpr std::string_view kFileScheme = "file://";
constexpr std::chrono::seconds kTimeForDownloads{20};  // of one request

// One error for every cause, so that a client learns nothing about files that it may not read.
[[noreturn]] void refuse_media_file() {
  fail("Its URL must name a regular file below the server's --media-path, without .. or a symbolic link.");
}

// A descriptor that walks down from a folder, one name at a time. It follows no link, not even one that is made
// meanwhile, and does not wait for a pipe.
class Descent {
 public:
  explicit Descent(const std::filesystem::path& folder) : number_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {}
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() {
    if (number_ >= 0) close(number_);
  }

  void enter(const std::filesystem::path& name) {
    if (name == ".." || number_ < 0) refuse_media_file();
    constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    close(std::exchange(number_, openat(number_, name.c_str(), kFlags)));
  }

  std::string read_file(size_t max_bytes) const {
    struct stat status {};
    if (number_ < 0 || fstat(number_, &status) != 0 || !S_ISREG(status.st_mode)) refuse_media_file();
    if (std::cmp_greater(status.st_size, max_bytes))
      fail("Its file has more than {}. Make it smaller.", format_bytes(max_bytes));
    std::string bytes(status.st_size, '\0');
    if (read(number_, bytes.data(), bytes.size()) != status.st_size) refuse_media_file();
    return bytes;
  }

 private:
  int number_;
};

// As in llama-server, a relative name starts from the folder.
std::string read_media_file(const std::filesystem::path& folder, const std::string& name, size_t max_bytes) {
  const std::filesystem::path given(name);
  const std::filesystem::path relative = given.is_absolute() ? given.lexically_relative(folder) : given;
  if (name.find('\0') != std::string::npos || relative.is_absolute()) refuse_media_file();
  Descent descent(folder);
  for (const std::filesystem::path& step : relative) descent.enter(step);
  return descent.read_file(max_bytes);
}

}  // namespace

UrlReader PictureUrls::reader(size_t max_file_bytes) const {
  using Time = std::chrono::steady_clock;
  return [this, max_file_bytes, deadline = Time::now() + kTimeForDownloads](const std::string& url) {
    const std::string scheme = lower_cased(url.substr(0, url.find(':')));
    if (lower_cased(url.substr(0, kFileScheme.size())) == kFileScheme) {
      if (!folder) fail("The server reads no file for a client. Send it as base64, or start with --media-path.");
      return read_media_file(*folder, percent_decoded(url.substr(kFileScheme.size())), max_file_bytes);
    }
    if (scheme != "http" && scheme != "https") fail("Its URL must begin with data:, file://, http:// or https://.");
    if (!download) fail("The server fetches no URL for a client. Send it as base64, or start with --media-urls.");
    return download(url, max_file_bytes, std::chrono::duration_cast<std::chrono::milliseconds>(deadline - Time::now()));
  };
}

}  // namespace samovar::server
