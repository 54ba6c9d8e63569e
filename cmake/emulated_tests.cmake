# For another CPU, under an emulator: the CPU back end's tests alone. They need no library that is built for that CPU.
add_library(fmt::fmt INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)

set(gtest /usr/src/googletest/googletest)
set(plain ${gtest}/src/gtest-all.cc ${gtest}/src/gtest_main.cc)
foreach(name IN ITEMS binding error log memory platform preemption progress sizes thread_governor thread_placement
                      thread_team utf8)
  list(APPEND plain src/base/${name}.cpp)
endforeach()
set_source_files_properties(${plain} PROPERTIES COMPILE_OPTIONS -O0)

samovar_sources(codecs codecs "src/formats/block_*.cpp;src/formats/codebook*.cpp;src/formats/*_encoders.cpp")
samovar_sources(backends backends "src/plan/*.cpp;src/backends/reference/*.cpp")
samovar_sources(cpu cpu src/backends/cpu/*.cpp)
samovar_sources(tests test_cpu tests/backends/cpu/*_test.cpp)
add_executable(test_cpu ${plain} ${codecs} ${backends} ${cpu} ${tests})
target_include_directories(test_cpu PRIVATE src tests)
target_include_directories(test_cpu SYSTEM PRIVATE ${gtest} ${gtest}/include)
target_link_libraries(test_cpu PRIVATE fmt::fmt)
list(APPEND portable_flags -DSAMOVAR_EMULATED)  # they are only linked
samovar_all_kernels(test_cpu)

# Emulation is slow, so the longest tests run natively only.
enable_testing()
foreach(isa IN ITEMS dotprod i8mm)
  add_test(NAME ${isa} COMMAND test_cpu --gtest_filter=*/${isa}-*SameLogitsTest*Cache*:*Window*)
  set_tests_properties(${isa} PROPERTIES FAIL_REGULAR_EXPRESSION "] 0 tests")
endforeach()
