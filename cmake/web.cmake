# Embeds the web page in the program: the files of web/, and markdown-it, Prism and KaTeX from the system's packages.
samovar_part(server/web PUBLIC samovar_http)
target_link_libraries(samovar_server PUBLIC samovar_web)

file(GLOB_RECURSE page_names CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/web
     web/*.css web/*.html web/*.js web/*.svg)
list(TRANSFORM page_names PREPEND ${PROJECT_SOURCE_DIR}/web/ OUTPUT_VARIABLE page_files)

# Serves the given files, joined, as libraries/NAME.js in lower case. The libraries' licences ask that each copy carry
# their notice, so the page serves that too. It is in the Debian PACKAGE's documentation, or else is upstream's LICENSE.
function(embed_library name package)
  string(TOLOWER libraries/${name} stem)
  foreach(file IN LISTS ARGN)
    list(APPEND page_names ${stem}.js)
    list(APPEND page_files ${file})
  endforeach()
  cmake_path(GET ARGV2 PARENT_PATH folder)
  string(MAKE_C_IDENTIFIER SAMOVAR_${name}_LICENCE licence)
  string(TOUPPER ${licence} licence)
  find_file(${licence} NAMES LICENSE copyright NO_DEFAULT_PATH DOC "${name}'s licence"
            PATHS ${folder}/.. ${folder}/../../doc/${package} ${folder}/../../../doc/${package})
  if(${licence})
    list(APPEND page_names ${stem}-licence.txt)
    list(APPEND page_files ${${licence}})
    install(FILES ${${licence}} TYPE DOC RENAME ${name}-licence)
  else()
    message(WARNING "${name}'s licence was not found. Before you distribute this build, set -D${licence}=PATH.")
  endif()
  set(page_names ${page_names} PARENT_SCOPE)
  set(page_files ${page_files} PARENT_SCOPE)
endfunction()

# Debian's node-markdown-it has files of the same names as the browser bundle, but they work only in Node.
function(is_markdown_it_bundle result file)
  file(READ ${file} text)
  if(NOT text MATCHES "markdownit")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# The page works without each library, so a system that does not package them can still build.
include(GNUInstallDirs)
set(in_system PATHS ${CMAKE_SYSTEM_PREFIX_PATH} NO_DEFAULT_PATH)

find_file(SAMOVAR_MARKDOWN_IT NAMES markdown-it.min.js markdown-it.js ${in_system} VALIDATOR is_markdown_it_bundle
          PATH_SUFFIXES share/javascript/markdown-it lib/node_modules/markdown-it/dist
          DOC "markdown-it's browser bundle, for the web page")
if(SAMOVAR_MARKDOWN_IT)
  embed_library(markdown-it libjs-markdown-it ${SAMOVAR_MARKDOWN_IT})
else()
  message(WARNING "markdown-it.js was not found, so the web page will show replies as plain text. "
                  "Install libjs-markdown-it, or name the file with -DSAMOVAR_MARKDOWN_IT=PATH.")
endif()

find_path(SAMOVAR_PRISM prism-core.min.js ${in_system}
          PATH_SUFFIXES share/nodejs/prismjs/components lib/node_modules/prismjs/components
          DOC "Prism's folder of components, for the web page")
if(SAMOVAR_PRISM)
  # Each language comes after those that it extends.
  set(prism_files core markup css clike javascript markup-templating bash c cmake cpp csharp dart docker elixir glsl go
      ini java json jsx julia kotlin makefile perl php powershell python r ruby rust scala sql swift toml typescript
      tsx yaml zig)
  list(TRANSFORM prism_files REPLACE ".+" "${SAMOVAR_PRISM}/prism-\\0.min.js")
  embed_library(Prism node-prismjs ${prism_files})
else()
  message(WARNING "Prism was not found, so the web page will not highlight code. "
                  "Install node-prismjs, or name its folder of components with -DSAMOVAR_PRISM=PATH.")
endif()

find_file(SAMOVAR_KATEX katex.min.js ${in_system} PATH_SUFFIXES share/javascript/katex lib/node_modules/katex/dist
          DOC "katex.min.js, for the web page")
if(SAMOVAR_KATEX)
  embed_library(KaTeX libjs-katex ${SAMOVAR_KATEX})
else()
  message(WARNING "katex.min.js was not found, so the web page will show formulas as TeX. "
                  "Install libjs-katex, or name the file with -DSAMOVAR_KATEX=PATH.")
endif()

if(NOT SAMOVAR_FOR_LINT)  # the lint folder is never built, so the generated file would be missing there
  set(page_unit ${PROJECT_BINARY_DIR}/web/files.cpp)
  add_custom_command(
    OUTPUT ${page_unit}
    COMMAND ${CMAKE_COMMAND} "-DNAMES=${page_names}" "-DFILES=${page_files}" -DUNIT=${page_unit}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake
    DEPENDS ${page_files} cmake/embed_page.cmake
    COMMENT "Embedding the web page"
    VERBATIM)
  target_sources(samovar_web PRIVATE ${page_unit})
endif()
