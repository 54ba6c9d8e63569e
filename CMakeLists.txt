cmake_minimum_required(VERSION 3.25)
project(samovar VERSION 0.1.0 LANGUAGES CXX)

option(SAMOVAR_TESTS "Build the tests" OFF)
set(SAMOVAR_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Same tokens, same logits: the compiler may not fuse a multiply and an add in one kernel and not in its twin.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(SAMOVAR_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${SAMOVAR_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SAMOVAR_SANITIZE})
endif()

include(cmake/dependencies.cmake)
include(cmake/parts.cmake)

samovar_part(base PUBLIC fmt::fmt Threads::Threads PRIVATE spdlog::spdlog OpenSSL::Crypto PkgConfig::hwloc)
samovar_part(formats PUBLIC samovar_base PRIVATE simdjson::simdjson)
samovar_part(hub PUBLIC samovar_formats PRIVATE CURL::libcurl OpenSSL::Crypto simdjson::simdjson)
samovar_part(text/tokenizer PUBLIC samovar_formats PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc simdjson::simdjson)
samovar_part(text/jinja PUBLIC samovar_base nlohmann_json::nlohmann_json PRIVATE PkgConfig::utf8proc)
samovar_part(text/chat PUBLIC samovar_jinja samovar_formats)
samovar_part(plan PUBLIC samovar_formats)
samovar_part(models PUBLIC samovar_plan)
samovar_part(backends/reference PUBLIC samovar_plan)
samovar_part(backends/cpu PUBLIC samovar_plan)

# src/backends/cpu/kernel_sets.cpp checks the CPU for the same features.
samovar_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  samovar_kernels(avx2 -mavx2 -mfma -mf16c)
  samovar_kernels(avx512 -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
endif()

samovar_part(cache PUBLIC samovar_plan)
samovar_part(engine PUBLIC samovar_cache samovar_tokenizer samovar_cpu PRIVATE samovar_models samovar_reference)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(samovar ${cli_sources})
target_compile_definitions(samovar PRIVATE SAMOVAR_VERSION="${PROJECT_VERSION}")
target_link_libraries(samovar PRIVATE samovar_engine samovar_models samovar_chat samovar_hub CLI11::CLI11 PkgConfig::edit)
install(TARGETS samovar)

if(SAMOVAR_TESTS)
  target_link_libraries(test_cpu PRIVATE samovar_reference)
endif()
