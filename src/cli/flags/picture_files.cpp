#include "cli/flags/picture_files.h"

#include <fcntl.h>

#include "base/file_io.h"
#include "cli/flags/storage_flags.h"
#include "cli/flags/vision_flags.h"
#include "media/picture_file.h"
#include "service/picture_prompt.h"

namespace samovar::cli {

void declare_images(Command& command, std::vector<std::string>& files, VisionOptions& options) {
  declare_vision(command, options);
  command.option("--image", "FILE", "A picture in JPEG, PNG, WebP or GIF; repeat it for several",
                 [&files](const std::string& value) { into_path(files.emplace_back())(value); });
  command.after_parse([&] {
    if (files.empty()) return;
    if (!options.is_on) fail("--image needs the model's vision tower. Leave out --no-mmproj.");
    options.is_required = true;
  });
}

std::string add_picture_file(const std::string& file, PictureSet& pictures) {
  constexpr size_t kLargestPictureFile = 512 * kMiB;
  const OpenFile opened(file, O_RDONLY);  // it may be a pipe, which has no size
  std::string bytes;
  for (std::string more = opened.read(kMiB); !more.empty(); more = opened.read(kMiB)) {
    bytes += more;
    if (bytes.size() > kLargestPictureFile) fail("{} has more than {}.", file, format_bytes(kLargestPictureFile));
  }
  try {
    size_of_picture(bytes);
  } catch (const Error& error) {
    refuse_picture(file, error);
  }
  return pictures.add(std::move(bytes), file);
}

}  // namespace samovar::cli
