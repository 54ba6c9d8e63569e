// The pictures of one request. In a message, and later in the rendered prompt, a picture is a *mark*: a short text that
// holds the hash of its file. So it survives whatever repairs and templates do with text, and stays in its place.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"

namespace samovar {

struct PictureFile {
  std::shared_ptr<const std::string> bytes;
  std::string hash;   // SHA-256 of the bytes
  std::string place;  // for errors: a file's name, or where it first came, as in "messages[3].content[0]"
};

// Cheap to copy: copies share the files' bytes.
class PictureSet {
 public:
  struct Mark {
    ByteRange range;
    const PictureFile* file;
  };

  // Returns the picture's mark. Equal files are kept once.
  std::string add(std::string bytes, std::string place);

  // The marks in a text, in order. What only looks like one, and names no picture of this set, is plain text.
  std::vector<Mark> marks_in(std::string_view text) const;

  bool empty() const { return files_.empty(); }

 private:
  std::map<std::string, PictureFile, std::less<>> files_;  // by mark
};

}  // namespace samovar
