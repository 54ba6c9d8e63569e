# The Vulkan back end needs the headers and glslc to build, and links to nothing: it finds the loader when it runs.
option(SAMOVAR_VULKAN "Build the Vulkan back end, if its packages are there" ON)
if(SAMOVAR_VULKAN)
  find_path(vulkan_headers vulkan/vulkan_raii.hpp HINTS $ENV{VULKAN_SDK}/include)
  find_program(glslc glslc HINTS $ENV{VULKAN_SDK}/bin)
endif()

if(NOT SAMOVAR_VULKAN OR NOT vulkan_headers OR NOT glslc)
  if(SAMOVAR_VULKAN)
    message(WARNING "This build will not use GPUs: the Vulkan headers or glslc are missing. See docs/gpu.md.")
  endif()
  add_library(samovar_vulkan STATIC src/backends/vulkan/absent/absent.cpp)
  target_link_libraries(samovar_vulkan PUBLIC samovar_plan)
  return()
endif()

set(shader_sources ${PROJECT_SOURCE_DIR}/src/backends/vulkan/shaders)
set(shader_folder ${PROJECT_BINARY_DIR}/generated/shaders)
file(GLOB shader_headers CONFIGURE_DEPENDS ${shader_sources}/*.glsl)
file(MAKE_DIRECTORY ${shader_folder})
set(shader_cases)
set(shader_words)

# samovar_shader(NAME SOURCE definitions...) compiles Shader::NAME.
macro(samovar_shader name source)
  add_custom_command(OUTPUT ${shader_folder}/${name}.inc
                     COMMAND ${glslc} --target-env=vulkan1.2 -O -mfmt=num ${ARGN} ${shader_sources}/${source}.comp
                             -o ${shader_folder}/${name}.inc
                     DEPENDS ${shader_sources}/${source}.comp ${shader_headers} COMMENT "Compiling shader ${name}" VERBATIM)
  list(APPEND shader_words ${shader_folder}/${name}.inc)
  string(APPEND shader_cases "    case Shader::${name}: {
      static constexpr uint32_t kWords[]{
#include \"${name}.inc\"
      };
      return kWords;
    }\n")
endmacro()

foreach(name IN ITEMS pointwise norm rope copy choose list_routes combine remember rotate attend merge convolve recur)
  samovar_shader(${name} ${name})
endforeach()
foreach(name IN ITEMS product_few product_many)
  samovar_shader(${name} ${name})
  samovar_shader(${name}_halves ${name} -DHALVES)
  samovar_shader(${name}_quantized ${name} -DQUANTIZED)
  samovar_shader(${name}_packed_dot ${name} -DQUANTIZED -DPACKED_DOT)
endforeach()
file(CONFIGURE OUTPUT ${shader_folder}/spirv.cpp @ONLY CONTENT "#include \"backends/vulkan/interface.h\"

std::span<const uint32_t> samovar::vulkan::spirv_of(Shader shader) {
  switch (shader) {
${shader_cases}  }
  return {};
}
")

samovar_part(backends/vulkan PUBLIC samovar_plan PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(samovar_vulkan SYSTEM PRIVATE ${vulkan_headers})
if(SAMOVAR_FOR_LINT)
  target_sources(samovar_vulkan PRIVATE src/backends/vulkan/absent/absent.cpp)
else()
  target_sources(samovar_vulkan PRIVATE ${shader_folder}/spirv.cpp ${shader_words})
endif()

if(SAMOVAR_TESTS)
  target_link_libraries(test_vulkan PRIVATE samovar_cpu samovar_reference)
  set_tests_properties(vulkan PROPERTIES ENVIRONMENT SAMOVAR_VULKAN_VALIDATION=1 FAIL_REGULAR_EXPRESSION "Validation (Error|Warning|Perf)")
  add_library(fake_gpu MODULE tests/backends/vulkan/fake_gpu.cpp)
  target_include_directories(fake_gpu SYSTEM PRIVATE ${vulkan_headers})
  target_link_libraries(fake_gpu PRIVATE ${CMAKE_DL_LIBS})
endif()
