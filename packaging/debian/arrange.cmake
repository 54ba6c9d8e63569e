# CPack runs this on the staged files. It adds what only the Debian package has, and moves what Debian keeps elsewhere.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()
set(root ${CPACK_TEMPORARY_DIRECTORY})
set(share ${root}/usr/share)

set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})
file(COPY ${CMAKE_CURRENT_LIST_DIR}/samovar.service DESTINATION ${root}/usr/lib/systemd/system NO_SOURCE_PERMISSIONS)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/samovar.default DESTINATION ${root}/etc/default NO_SOURCE_PERMISSIONS)
file(RENAME ${root}/etc/default/samovar.default ${root}/etc/default/samovar)

file(RENAME ${share}/doc/samovar/LICENSE ${share}/doc/samovar/copyright)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
execute_process(COMMAND gzip -9n ${share}/man/man1/samovar.1 COMMAND_ERROR_IS_FATAL ANY)
