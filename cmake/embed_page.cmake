# A script that writes UNIT, the definition of src/server/web/files.h, in which each of FILES has its one of NAMES.
# The bytes become string literals, which a compiler reads far faster than lists of numbers.
cmake_minimum_required(VERSION 3.25)

set(entries)
foreach(name path IN ZIP_LISTS NAMES FILES)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE ".." "\\\\x\\0" bytes "${digits}")
  string(APPEND entries "      {\"/${name}\", \"${bytes}\"sv},\n")
endforeach()

file(WRITE ${UNIT} "#include \"server/web/files.h\"

std::span<const samovar::server::PageFile> samovar::server::page_files() {
  using namespace std::string_view_literals;
  static constexpr PageFile kFiles[]{
${entries}  };
  return kFiles;
}
")
