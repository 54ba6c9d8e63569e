# What `cmake --install` installs. No installed file holds the prefix, so it can be chosen then, and moved later.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
include(cmake/library.cmake)

# Builds all of it, and no test.
add_custom_target(installable ALL)
add_dependencies(installable samovar samovar_shared)

install(TARGETS samovar)
install(TARGETS samovar_shared EXPORT samovar INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/samovar.h TYPE INCLUDE)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

set(generated ${PROJECT_BINARY_DIR}/generated)
install(EXPORT samovar NAMESPACE samovar:: FILE samovar-targets.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/samovar)
write_basic_package_version_file(${generated}/samovar-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES packaging/samovar-config.cmake ${generated}/samovar-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/samovar)

file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(packaging/samovar.pc.in ${generated}/samovar.pc @ONLY)
install(FILES ${generated}/samovar.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# samovar_describes_itself(FORMAT FILE DESTINATION)
#
# The program writes these files from the declarations of its flags.
function(samovar_describes_itself format file destination)
  add_custom_command(OUTPUT ${generated}/${file} DEPENDS samovar VERBATIM
                     COMMAND samovar --describe-for ${format} > ${generated}/${file})
  target_sources(installable PRIVATE ${generated}/${file})
  install(FILES ${generated}/${file} DESTINATION ${destination})
endfunction()

if(CMAKE_CROSSCOMPILING)
  message(WARNING "The program cannot run here, so it is installed without its manual page and completions.")
else()
  samovar_describes_itself(man samovar.1 ${CMAKE_INSTALL_MANDIR}/man1)
  samovar_describes_itself(bash samovar ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  samovar_describes_itself(zsh _samovar ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
  samovar_describes_itself(fish samovar.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
endif()

include(cmake/package.cmake)
