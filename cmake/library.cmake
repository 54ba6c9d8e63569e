# libsamovar, the C API over the engine.
samovar_part(library PUBLIC samovar_api)
target_include_directories(samovar_library PUBLIC include)
target_compile_definitions(samovar_library PRIVATE SAMOVAR_VERSION="${PROJECT_VERSION}")

# It changes only if programs that were built for an earlier release could no longer run.
set(samovar_abi 1)

add_library(samovar_shared SHARED $<TARGET_OBJECTS:samovar_library>)
target_link_libraries(samovar_shared PRIVATE samovar_library)
set_target_properties(samovar_shared PROPERTIES OUTPUT_NAME samovar EXPORT_NAME samovar SOVERSION ${samovar_abi}
                      VERSION ${samovar_abi}.${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} LINKER_LANGUAGE CXX)

if(APPLE)
  target_link_options(samovar_shared PRIVATE "LINKER:-exported_symbol,_samovar_*")
else()
  # It is never unloaded, because spdlog's registry, which the whole process shares, points into it.
  set(exports ${PROJECT_SOURCE_DIR}/src/library/exports.map)
  target_link_options(samovar_shared PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
  set_target_properties(samovar_shared PROPERTIES LINK_DEPENDS ${exports})
  foreach(target IN ITEMS samovar samovar_shared)
    target_link_options(${target} PRIVATE LINKER:--as-needed LINKER:-z,relro,-z,now)
  endforeach()
endif()
