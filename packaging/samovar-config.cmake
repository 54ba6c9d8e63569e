# find_package(samovar) gives the target samovar::samovar.
include("${CMAKE_CURRENT_LIST_DIR}/samovar-targets.cmake")
