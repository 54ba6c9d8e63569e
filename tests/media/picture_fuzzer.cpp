// The input is a picture's file. It is decoded, and resized to a size that its length chooses.
#include "base/base64.h"
#include "media/picture_file.h"
#include "media/resize.h"
#include "support/fuzzer.h"

namespace samovar::test {

std::vector<std::string> fuzz_seeds() {
  // Pictures of 3 x 2 pixels, from support/picture_files.py.
  // NOLINTBEGIN(bugprone-suspicious-missing-comma)
  std::vector<std::string> seeds{
      // JPEG, turned by EXIF
      "/9j/4AAQSkZJRgABAQAAAQABAAD/4QAiRXhpZgAATU0AKgAAAAgAAQESAAMAAAABAAYAAAAAAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsL"
      "DBkSEw8UHRofHh0aHBwgJC4nICIsIxwcKDcpLDAxNDQ0Hyc5PTgyPC4zNDL/2wBDAQkJCQwLDBgNDRgyIRwhMjIyMjIyMjIyMjIyMjIyMjIy"
      "MjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjL/wAARCAACAAMDASIAAhEBAxEB/8QAFQABAQAAAAAAAAAAAAAAAAAAAAb/xAAcEAAB"
      "BAMBAAAAAAAAAAAAAAABAAIEEQMFIZH/xAAVAQEBAAAAAAAAAAAAAAAAAAABBv/EABwRAAIABwAAAAAAAAAAAAAAAAABAgMEMjRxsf/aAAwD"
      "AQACEQMRAD8AoNnFju2Oa4+I1QFsHAAAB4iIiXYiQq8iPb6f/9k=",
      // Progressive JPEG in CMYK
      "/9j/7gAOQWRvYmUAZAAAAAAA/9sAQwD/////////////////////////////////////////////////////////////////////////////"
      "/////////8IAFAgAAgADBEMRAE0RAFkRAEsRAP/EABUAAQEAAAAAAAAAAAAAAAAAAAAB/9oADgRDAE0AWQBLAAAAAYX/xAAUEAEAAAAAAAAA"
      "AAAAAAAAAAAA/9oACAFDAAEFAn//xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oACAFNAAEFAn//xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oACAFZ"
      "AAEFAn//xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oACAFLAAEFAn//xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oACAFDAAY/An//xAAUEAEAAAAA"
      "AAAAAAAAAAAAAAAA/9oACAFNAAY/An//xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oACAFZAAY/An//xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oA"
      "CAFLAAY/An//xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oACAFDAAE/IX//xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oACAFNAAE/IX//xAAUEAEA"
      "AAAAAAAAAAAAAAAAAAAA/9oACAFZAAE/IX//xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oACAFLAAE/IX//2gAOBEMATQBZAEsAAAAQn//EABYQ"
      "AQEBAAAAAAAAAAAAAAAAAAEAUf/aAAgBQwABPxAXb//EABkQAAEFAAAAAAAAAAAAAAAAAAEAETFRsf/aAAgBTQABPxAANF6v/8QAFxAAAwEA"
      "AAAAAAAAAAAAAAAAAAFRcf/aAAgBWQABPxC6z//EABYQAQEBAAAAAAAAAAAAAAAAAAEAUf/aAAgBSwABPxADL//Z",
      // Interlaced PNG with a palette and transparency
      "iVBORw0KGgoAAAANSUhEUgAAAAMAAAACAgMAAAGXHb4fAAAADFBMVEUAAQIDBAUGBwgJCgvcTDicAAAAAXRSTlNhelOJqAAAABBJREFUeJxj"
      "YGBoYHBgOAIABAwBhfAErgAAAAAASUVORK5CYII=",
      // PNG with alpha and EXIF
      "iVBORw0KGgoAAAANSUhEUgAAAAMAAAACCAYAAACddGYaAAAAGmVYSWZNTQAqAAAACAABARIAAwAAAAEABgAAAAAAANZnS2kAAAAjSURBVHic"
      "Y4hvOnTz/Gv+xYrXbzYx/tgr4HpAey/nx9ANewC2gw2qCCigIQAAAABJRU5ErkJggg==",
      // Lossy WebP with alpha
      "UklGRqIAAABXRUJQVlA4WAoAAAAYAAAAAgAAAQAAQUxQSAcAAAAA2aOCRU4KAFZQOCBSAAAA8AIAnQEqAwACAAFAJiWoAnS6AUACqAMkA/QA"
      "FuzNMwAA/sq6PW+Ed/9UvyaATkLYx+cWscpnh/JHVymb/3/2QTWIZQ//c+f/SCaxDKH/m0AAAEVYSUYaAAAATU0AKgAAAAgAAQESAAMAAAAB"
      "AAYAAAAAAAA=",
      // Animated, lossless WebP
      "UklGRuoAAABXRUJQVlA4WAoAAAACAAAAAgAAAQAAQU5JTQYAAAAAAAAAAABBTk1GWgAAAAAAAAAAAAIAAAEAAAAAAAJWUDhMQQAAAC8CQAAA"
      "L0AWYEIxtgFmE0xnLIratoGkEuj/2lgM2+ArZiQJYpkLbizntw5LM/8RIneq589R24BAgAyxZkFE/yMWAEFOTUZcAAAAAAAAAAAAAgAAAQAA"
      "AAAAAFZQOExDAAAALwJAAAAvQBZgGsUYygTySCGHiLRto2xo7EJO7+uKGUmC5nqN4Bosz1qt1vzH2ftoIznuYUEh2whwavconMhF9D/GCwA=",
      // Transparent GIF
      "R0lGODlhAwACAIEAANjUt/i9EF+CwiquhSH5BAEAAAEALAAAAAADAAIAAAgJAAUAGAAggICAADs=",
  };
  // NOLINTEND(bugprone-suspicious-missing-comma)
  for (std::string& seed : seeds) seed = base64_decoded(seed).value_or("");
  return seeds;
}

std::vector<std::string> fuzz_words() {
  return words_in(
      "\xFF\xC2 \xFF\xC9 \xFF\xDA \xFF\xDD \xFF\xE1 \xFF\xD9 Exif Adobe II* MM http://ns.adobe.com/xap/1.0/ "
      "tiff:Orientation>6 IDAT IEND PLTE tRNS eXIf iTXt XML:com.adobe.xmp VP8L VP8X ALPH ANIM ANMF EXIF XMP GIF87a "
      "ftyp");
}

void fuzz(std::string_view input) {
  constexpr size_t kMostPixels = 5'000;                       // more would only be slower
  const std::vector<char> bytes(input.begin(), input.end());  // of the exact size, so that an overrun shows
  const std::string_view file(bytes.data(), bytes.size());
  const PictureSize size = size_of_picture(file);
  if (size.width * size.height > kMostPixels) return;
  check_picture(file);
  Picture picture;
  try {
    picture = decode_picture(file);
  } catch (const Error&) {
    abort_on_bug("a picture that passes the check can be decoded");
  }
  ensure(picture.size == size && picture.pixels.size() == 3 * size.width * size.height, "the header gives the size");
  resize(picture, {1 + file.size() % 37, 1 + file.size() % 23}, static_cast<ResizeFilter>(file.size() % 3));
}

}  // namespace samovar::test
