# How many inputs a fuzzer tries when it runs as a test: enough for a few seconds.
set(usual_fuzzer_runs 200)
set(gguf_fuzzer_runs 5000)
set(http_fuzzer_runs 5000)
set(jinja_fuzzer_runs 2000)
set(picture_fuzzer_runs 5000)
set(request_fuzzer_runs 1000)
set(safetensors_fuzzer_runs 5000)
set(tokenizer_fuzzer_runs 1000)

# The unit tests share the fuzzed libraries. Tracing each comparison would slow them; dictionaries do that job instead.
set(coverage_flags -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,indirect-calls,stack-depth)

# samovar_fuzzers(FOLDER LIBRARY)
#
# With Clang and sanitizers, each tests/FOLDER/NAME_fuzzer.cpp becomes the libFuzzer program NAME_fuzzer, and a short
# test with a fixed seed. See tests/support/fuzzer.h. Other builds only list the sources, for editors and the linter.
function(samovar_fuzzers folder library)
  file(GLOB fuzzers CONFIGURE_DEPENDS tests/${folder}/*_fuzzer.cpp)
  set(can_fuzz OFF)
  if(SAMOVAR_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    set(can_fuzz ON)
  endif()

  if(can_fuzz AND (fuzzers OR folder MATCHES "^(text|service|api|server/)"))
    target_compile_options(${library} PRIVATE ${coverage_flags})
  endif()

  if(NOT TARGET fuzzer_start)
    add_library(fuzzer_start OBJECT EXCLUDE_FROM_ALL tests/support/fuzzer.cpp)
    target_include_directories(fuzzer_start PUBLIC tests)
    target_link_libraries(fuzzer_start PUBLIC samovar_base)
  endif()

  foreach(fuzzer IN LISTS fuzzers)
    cmake_path(GET fuzzer STEM program)
    if(can_fuzz)
      add_executable(${program} ${fuzzer})
      target_link_options(${program} PRIVATE -fsanitize=fuzzer)
      set(runs ${usual_fuzzer_runs})
      if(DEFINED ${program}_runs)
        set(runs ${${program}_runs})
      endif()
      set(work ${PROJECT_BINARY_DIR}/fuzz/${program})
      add_test(NAME ${program} COMMAND ${program} --start=${work} -dict=${work}/dictionary -artifact_prefix=${work}/
               -seed=1 -runs=${runs} -reload=0 -timeout=120 -verbosity=0 ${work}/seeds)
      add_dependencies(unit_tests ${program})
    else()
      add_library(${program} OBJECT EXCLUDE_FROM_ALL ${fuzzer})
    endif()
    target_link_libraries(${program} PRIVATE fuzzer_start ${library})
    samovar_precompiled(${program} plain)
  endforeach()
endfunction()
