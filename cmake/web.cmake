# The web page: the files of web/, and KaTeX from the system's packages, inside the program.
samovar_part(server/web PUBLIC samovar_http)
target_link_libraries(samovar_server PUBLIC samovar_web)

file(GLOB_RECURSE page_names CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/web
     web/*.css web/*.html web/*.js web/*.svg)
list(TRANSFORM page_names PREPEND ${PROJECT_SOURCE_DIR}/web/ OUTPUT_VARIABLE page_files)

# The page works without KaTeX, so a system that does not package it can still build.
find_file(SAMOVAR_KATEX katex.min.js PATHS ${CMAKE_SYSTEM_PREFIX_PATH} NO_DEFAULT_PATH
          PATH_SUFFIXES share/javascript/katex lib/node_modules/katex/dist DOC "katex.min.js, for the web page")
if(SAMOVAR_KATEX)
  list(APPEND page_names libraries/katex.js)
  list(APPEND page_files ${SAMOVAR_KATEX})
  # Its licence asks that each copy carry the notice, which the minified file lacks.
  cmake_path(GET SAMOVAR_KATEX PARENT_PATH katex_folder)
  find_file(SAMOVAR_KATEX_LICENCE NAMES LICENSE copyright NO_DEFAULT_PATH
            PATHS ${katex_folder}/.. ${katex_folder}/../../doc/libjs-katex DOC "KaTeX's licence")
  if(SAMOVAR_KATEX_LICENCE)
    list(APPEND page_names libraries/katex-licence.txt)
    list(APPEND page_files ${SAMOVAR_KATEX_LICENCE})
    include(GNUInstallDirs)
    install(FILES ${SAMOVAR_KATEX_LICENCE} TYPE DOC RENAME KaTeX-licence)
  endif()
else()
  message(WARNING "katex.min.js was not found, so the web page will show formulas as TeX. "
                  "Install libjs-katex, or name the file with -DSAMOVAR_KATEX=PATH.")
endif()

if(NOT SAMOVAR_FOR_LINT)  # that folder is never built, so it would lack the unit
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
