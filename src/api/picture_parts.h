// Reads the pictures in a request's content parts, in the shapes of all dialects. Nothing is decoded here but base64.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "api/fields.h"
#include "text/chat/content.h"
#include "text/chat/picture_set.h"

namespace samovar {

constexpr size_t kMaxPicturesInRequest = 2048;

// Returns the file at a URL that is no data URL. Throws an Error, which must not quote the URL, if it cannot or may
// not.
using UrlReader = std::function<std::string(const std::string& url)>;

// What the parsers of one request share about its pictures. See Fields::pictures().
struct RequestPictures {
  bool are_taken = false;  // if not, a picture is media that the model cannot read
  UrlReader read_url;      // may be empty
  size_t count = 0;
  PictureSet files;
};

// Whether a part of this type holds a picture.
bool is_picture_type(std::string_view type);

// Adds the part's picture to the request's, and returns its mark.
Content read_picture_part(const Fields& part);

// The same for a data URL, another URL, or bare base64, in the request of `reporter`.
std::string add_picture(const Fields& reporter, std::string_view source, const std::string& place);

}  // namespace samovar
