// An Error from a failed file system call. It carries errno, for callers that handle some causes specially.
#pragma once

#include <string>

#include "base/error.h"

namespace samovar {

class FileError : public Error {
 public:
  FileError(int cause, const std::string& message) : Error(message), cause_(cause) {}

  int cause() const { return cause_; }  // a value of errno

 private:
  int cause_;
};

}  // namespace samovar
