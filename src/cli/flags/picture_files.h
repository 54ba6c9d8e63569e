// The pictures that the user names in the terminal.
#pragma once

#include <string>
#include <vector>

#include "cli/args/command.h"
#include "runtime/model_options.h"
#include "text/chat/picture_set.h"

namespace samovar::cli {

// Declares --image, and all that declare_vision() does. A picture makes the tower required.
void declare_images(Command& command, std::vector<std::string>& files, VisionOptions& options);

// Returns the picture's mark. Throws if the file cannot be read, or its header is not a picture's.
std::string add_picture_file(const std::string& file, PictureSet& pictures);

}  // namespace samovar::cli
