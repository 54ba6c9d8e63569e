// Python's string algorithms, over text that keeps its marks.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace samovar::jinja {

constexpr size_t kNowhere = std::string_view::npos;

size_t find_first(std::string_view bytes, std::string_view needle, size_t from = 0);
size_t find_last(std::string_view bytes, std::string_view needle);

enum class Side { left, right, both };

// What remains of `bytes` without the `unwanted` characters, or else white space, on that side.
ByteRange stripped(std::string_view bytes, Side side, std::optional<std::string_view> unwanted = {});

// Cuts at `separator`, or else at runs of white space, starting from one side. A negative `most_cuts` means any number.
List split(const Text& text, std::optional<std::string_view> separator, int64_t most_cuts, Side from);
List split_lines(const Text& text, bool keep_ends);

Text replaced(const Text& text, std::string_view old, const Text& replacement, int64_t most);

// Fills up to `width` characters on that side, or on both as str.center does.
Text padded(const Text& text, int64_t width, Side side, std::string_view fill = " ");

Text html_escaped(const Text& text);

}  // namespace samovar::jinja
