// Reading the text files that users write: prompts, templates and settings.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace samovar {

// The whole file, or pipe, as UTF-8 without a byte order mark. UTF-16 with a mark, as Windows saves it, is converted.
// Line ends stay as they are.
std::string read_text_file(const std::filesystem::path& path);

// The same for a text that no parser will check, such as a prompt. Each line end becomes "\n", and a file that is not
// UTF-8 gets a warning that names the line.
std::string read_plain_text(const std::filesystem::path& path);

std::string_view without_byte_order_mark(std::string_view text);

}  // namespace samovar
