option(SAMOVAR_FOR_LINT "Lay the units out for clang-tidy. Such a folder is configured, and never built" OFF)

include(cmake/fuzzers.cmake)

# samovar_sources(VARIABLE NAME PATTERN)
#
# Lists the files that match. With SAMOVAR_UNITY they become one translation unit, so that the compiler and the linter
# read each heavy header once. Clang's analyzer looks into included files only if that unit is called UnifiedSource.
function(samovar_sources variable name pattern)
  file(GLOB sources CONFIGURE_DEPENDS ${pattern})
  set(units)
  set(includes)
  foreach(source IN LISTS sources)
    # clang-tidy checks using-declarations and #if only in a unit's own file.
    if(SAMOVAR_FOR_LINT)
      file(STRINGS ${source} stands_alone REGEX "^ *(using [A-Za-z0-9_:]+;|#if)" LIMIT_COUNT 1)
    endif()
    if(stands_alone OR NOT SAMOVAR_UNITY)
      list(APPEND units ${source})
    else()
      string(APPEND includes "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
    endif()
  endforeach()
  if(includes)
    set(unit ${PROJECT_BINARY_DIR}/unity/UnifiedSource_${name}.cpp)
    file(CONFIGURE OUTPUT ${unit} CONTENT "${includes}" @ONLY)
    list(APPEND units ${unit})
  endif()
  set(${variable} ${units} PARENT_SCOPE)
endfunction()

# samovar_part(FOLDER PUBLIC libraries... PRIVATE libraries...)
#
# Makes the library samovar_NAME from src/FOLDER/*.cpp, where NAME is the folder's last component. With tests on,
# tests/FOLDER/*_test.cpp become the program test_NAME, and each tests/FOLDER/*_driver.cpp becomes a program of its
# own, through which the Python tests compare the library with an oracle. So does each *_fuzzer.cpp.
function(samovar_part folder)
  cmake_path(GET folder FILENAME name)
  samovar_sources(sources ${name} src/${folder}/*.cpp)
  add_library(samovar_${name} STATIC ${sources})
  target_include_directories(samovar_${name} PUBLIC src)
  target_link_libraries(samovar_${name} ${ARGN})
  if(SAMOVAR_SANITIZE AND name STREQUAL "reference")
    target_compile_options(samovar_${name} PRIVATE -O1)  # little code, in which the back ends' tests spend long
  endif()
  if(SAMOVAR_TESTS)
    samovar_tests(${folder} samovar_${name})
    samovar_fuzzers(${folder} samovar_${name})
  endif()
endfunction()

function(samovar_tests folder)
  cmake_path(GET folder FILENAME name)
  samovar_sources(tests test_${name} tests/${folder}/*_test.cpp)
  if(tests)
    add_executable(test_${name} ${tests})
    target_include_directories(test_${name} PRIVATE tests)
    target_compile_definitions(test_${name} PRIVATE SAMOVAR_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    target_link_libraries(test_${name} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
    add_test(NAME ${name} COMMAND test_${name})
    add_dependencies(unit_tests test_${name})
  endif()
  file(GLOB drivers CONFIGURE_DEPENDS tests/${folder}/*_driver.cpp)
  foreach(driver IN LISTS drivers)
    cmake_path(GET driver STEM program)
    add_executable(${program} ${driver})
    target_include_directories(${program} PRIVATE tests)
    target_link_libraries(${program} PRIVATE ${ARGN} nlohmann_json::nlohmann_json)
  endforeach()
endfunction()

# samovar_kernels(ISA compiler flags...)
#
# Compiles the kernels once more, for one instruction set, into the CPU back end. A call that is not inlined could share
# its code with another set's, so they are optimized. With sanitizers that would take minutes for each set; there the
# linker keeps the first copy, so list the sets from the plainest up.
function(samovar_kernels isa)
  samovar_sources(sources kernels src/backends/cpu/kernels/*.cpp)
  if(SAMOVAR_FOR_LINT)
    if(NOT isa STREQUAL "portable")
      set(sources)  # the shared code is linted once
    endif()
    list(APPEND sources src/backends/cpu/kernels/${isa}/instructions.h)
    set_source_files_properties(src/backends/cpu/kernels/${isa}/instructions.h PROPERTIES LANGUAGE CXX)
  endif()
  add_library(samovar_kernels_${isa} OBJECT ${sources})
  target_compile_options(samovar_kernels_${isa} PRIVATE ${ARGN})
  if(NOT SAMOVAR_SANITIZE)
    target_compile_options(samovar_kernels_${isa} PRIVATE -O2)
  endif()
  target_compile_definitions(samovar_kernels_${isa} PRIVATE SAMOVAR_ISA=${isa}
                             SAMOVAR_ISA_INSTRUCTIONS="backends/cpu/kernels/${isa}/instructions.h")
  target_link_libraries(samovar_kernels_${isa} PRIVATE samovar_plan)
  target_sources(samovar_cpu PRIVATE $<TARGET_OBJECTS:samovar_kernels_${isa}>)
endfunction()
