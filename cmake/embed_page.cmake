# Writes the C++ file UNIT, which defines page_files() of src/server/web/files.h. Each of FILES is served under the name
# at the same index of NAMES. Consecutive files with the same name are joined by a newline.
# The bytes become string literals, which a compiler reads far faster than lists of numbers.
cmake_minimum_required(VERSION 3.25)

set(entries)
set(previous_name)
foreach(name path IN ZIP_LISTS NAMES FILES)
  file(READ ${path} digits HEX)
  if(name STREQUAL "${previous_name}")
    string(PREPEND digits 0a)
  elseif(entries)
    string(APPEND entries "},\n      {\"/${name}\",")
  else()
    set(entries "      {\"/${name}\",")
  endif()
  string(REGEX REPLACE ".." "\\\\x\\0" bytes "${digits}")
  string(APPEND entries " \"${bytes}\"sv")
  set(previous_name ${name})
endforeach()

file(WRITE ${UNIT} "#include \"server/web/files.h\"

std::span<const samovar::server::PageFile> samovar::server::page_files() {
  using namespace std::string_view_literals;
  static constexpr PageFile kFiles[]{
${entries}},
  };
  return kFiles;
}
")
