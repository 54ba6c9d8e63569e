// Reading the text files that users write: prompts, templates and settings.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace samovar {

// Reads a whole file or pipe as UTF-8, without its byte order mark. UTF-16 that has a byte order mark, as Windows saves
// it, is converted. Line endings are kept.
std::string read_text_file(const std::filesystem::path& path);

// Like read_text_file(), for text that no parser will validate, such as a prompt. Every line ending becomes "\n", and
// invalid UTF-8 causes a warning that names the line.
std::string read_plain_text(const std::filesystem::path& path);

std::string_view without_byte_order_mark(std::string_view text);

}  // namespace samovar
