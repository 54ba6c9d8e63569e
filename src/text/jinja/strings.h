// Python's string algorithms (find, strip, split, replace, center), on Text, so that every byte keeps its Origin.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace samovar::jinja {

constexpr size_t kNotFound = std::string_view::npos;

size_t find_first(std::string_view bytes, std::string_view needle, size_t from = 0);
size_t find_last(std::string_view bytes, std::string_view needle);

enum class Side { left, right, both };

// str.strip, lstrip or rstrip: the range of `bytes` that remains. By default, `unwanted` is white space.
ByteRange strip_range(std::string_view bytes, Side side, std::optional<std::string_view> unwanted = {});

// str.split or rsplit. Without `separator`, splits at runs of white space. A negative `max_splits` means no limit.
List split(const Text& text, std::optional<std::string_view> separator, int64_t max_splits, Side from);
List split_lines(const Text& text, bool keep_ends);

// str.replace. A negative `most` means no limit.
Text replaced(const Text& text, std::string_view old, const Text& replacement, int64_t most);

// Pads to `width` characters on the given side, or on both as str.center does.
Text padded(const Text& text, int64_t width, Side side, std::string_view fill = " ");

Text html_escaped(const Text& text);

}  // namespace samovar::jinja
