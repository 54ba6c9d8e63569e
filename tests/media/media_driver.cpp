// Reads a picture's file from the standard input.
//
//   media_driver size                        prints "WIDTH HEIGHT"
//   media_driver check                       prints nothing
//   media_driver decode                      prints the picture as a PPM file
//   media_driver resize WIDTH HEIGHT FILTER  the same, resized

#include <cstdio>
#include <map>
#include <string>

#include "media/picture_file.h"
#include "media/resize.h"

namespace samovar {
namespace {

std::string read_input() {
  std::string input;
  char block[65536];
  while (const size_t count = std::fread(block, 1, sizeof(block), stdin)) input.append(block, count);
  return input;
}

void run(const std::vector<std::string>& words) {
  const std::string file = read_input();
  if (words.at(0) == "check") return check_picture(file);
  if (words.at(0) == "size") {
    const PictureSize size = size_of_picture(file);
    std::printf("%zu %zu\n", size.width, size.height);
    return;
  }
  Picture picture = decode_picture(file);
  if (words.at(0) == "resize") {
    const std::map<std::string, ResizeFilter> filters = {
        {"bilinear", ResizeFilter::bilinear}, {"bicubic", ResizeFilter::bicubic}, {"lanczos", ResizeFilter::lanczos}};
    picture = resize(picture, {std::stoul(words.at(1)), std::stoul(words.at(2))}, filters.at(words.at(3)));
  }
  std::printf("P6 %zu %zu 255\n", picture.size.width, picture.size.height);
  std::fwrite(picture.pixels.data(), 1, picture.pixels.size(), stdout);
}

}  // namespace
}  // namespace samovar

int main(int count, char** words) {
  try {
    samovar::run({words + 1, words + count});
    return 0;
  } catch (const std::exception& error) {
    std::printf("%s\n", error.what());  // the standard error is left to show whatever a library prints
    return 1;
  }
}
