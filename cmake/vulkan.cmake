# The Vulkan back end needs the headers and glslc to build, and links to nothing: it finds the loader when it runs.
option(SAMOVAR_VULKAN "Build the Vulkan back end, if its packages are there" ON)
if(SAMOVAR_VULKAN)
  # scripts/vulkan-sdk makes .vulkan. The sanitized build keeps to the system's packages, so that both ways are tested.
  set(own_sdk ${PROJECT_SOURCE_DIR}/.vulkan)
  set(sdks $ENV{VULKAN_SDK})
  if(NOT SAMOVAR_SANITIZE)
    list(APPEND sdks ${own_sdk})
  endif()
  find_path(vulkan_headers vulkan/vulkan_raii.hpp HINTS ${sdks} PATH_SUFFIXES include NO_CACHE)
  find_program(glslc glslc HINTS ${sdks} PATH_SUFFIXES bin NO_CACHE)
endif()

if(NOT SAMOVAR_VULKAN OR NOT vulkan_headers OR NOT glslc)
  if(SAMOVAR_VULKAN)
    message(WARNING "This build will not use Vulkan: the Vulkan headers or glslc are missing. See docs/vulkan.md.")
  endif()
  add_library(samovar_vulkan STATIC src/backends/vulkan/absent/absent.cpp)
  target_link_libraries(samovar_vulkan PUBLIC samovar_gpu)
  return()
endif()

set(shader_sources ${PROJECT_SOURCE_DIR}/src/backends/vulkan/shaders)
set(shader_folder ${PROJECT_BINARY_DIR}/generated/shaders)
file(GLOB shader_headers CONFIGURE_DEPENDS ${shader_sources}/*.glsl ${PROJECT_SOURCE_DIR}/src/backends/gpu/*.inc)
file(MAKE_DIRECTORY ${shader_folder})
set(shader_arrays)
set(shader_entries)
set(shader_words)

# samovar_shader(NAME SOURCE definitions...) compiles the shader NAME. Optimizing is left to the driver, which knows the
# specialization constants.
macro(samovar_shader name source)
  add_custom_command(OUTPUT ${shader_folder}/${name}.inc
                     COMMAND ${glslc} --target-env=vulkan1.2 -mfmt=num -I ${PROJECT_SOURCE_DIR}/src ${ARGN}
                             ${shader_sources}/${source}.comp -o ${shader_folder}/${name}.inc
                     DEPENDS ${shader_sources}/${source}.comp ${shader_headers} COMMENT "Compiling shader ${name}" VERBATIM)
  list(APPEND shader_words ${shader_folder}/${name}.inc)
  string(APPEND shader_arrays "static constexpr uint32_t ${name}[]{\n#include \"${name}.inc\"\n};\n")
  string(APPEND shader_entries "      {\"${name}\", ${name}},\n")
endmacro()

foreach(name IN ITEMS embed pointwise norm rope_angles rope copy read_media moe_top_k moe_group moe_combine kv_write
                      rotate_queries flash_attention flash_attention_tiled attention_merge convolve recur top_logits)
  samovar_shader(${name} ${name})
endforeach()
samovar_shader(embed_quantized embed -DQUANTIZED)
foreach(name IN ITEMS gemv gemm)
  samovar_shader(${name} ${name})
  samovar_shader(${name}_quantized ${name} -DQUANTIZED)
  samovar_shader(${name}_packed_dot ${name} -DQUANTIZED -DPACKED_DOT)
endforeach()

# Cooperative matrices need newer headers and a newer glslc than Debian 12 has.
file(WRITE ${shader_folder}/has_tiles.comp "#version 460\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
execute_process(COMMAND ${glslc} --target-env=vulkan1.3 has_tiles.comp -o has_tiles.spv WORKING_DIRECTORY ${shader_folder}
                RESULT_VARIABLE glslc_lacks_tiles ERROR_QUIET)
file(STRINGS ${vulkan_headers}/vulkan/vulkan_core.h headers_have_tiles REGEX "define VK_KHR_cooperative_matrix")
if(headers_have_tiles AND NOT glslc_lacks_tiles)
  samovar_shader(gemm_coopmat gemm_coopmat --target-env=vulkan1.3 -DQUANTIZED)
  samovar_shader(flash_attention_coopmat flash_attention_coopmat --target-env=vulkan1.3)
else()
  message(STATUS "This build will not use a GPU's matrix units: glslc or the Vulkan headers are too old. See docs/vulkan.md.")
endif()
file(CONFIGURE OUTPUT ${shader_folder}/spirv.cpp @ONLY CONTENT "#include \"backends/vulkan/interface.h\"

${shader_arrays}
std::span<const samovar::gpu::vulkan::Shader> samovar::gpu::vulkan::all_shaders() {
  static constexpr Shader kShaders[]{
${shader_entries}  };
  return kShaders;
}
")

samovar_part(backends/vulkan PUBLIC samovar_gpu PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(samovar_vulkan SYSTEM PRIVATE ${vulkan_headers})
if(SAMOVAR_FOR_LINT)
  target_sources(samovar_vulkan PRIVATE src/backends/vulkan/absent/absent.cpp)
else()
  target_sources(samovar_vulkan PRIVATE ${shader_folder}/spirv.cpp ${shader_words})
endif()

if(SAMOVAR_TESTS)
  target_link_libraries(test_vulkan PRIVATE samovar_check samovar_cpu samovar_reference)
  set(findings "Validation (Error|Warning|Perf)")
  set_tests_properties(vulkan PROPERTIES ENVIRONMENT SAMOVAR_VULKAN_VALIDATION=1 FAIL_REGULAR_EXPRESSION ${findings}
                       COST 300)  # it takes longest, so it starts first
  if(SAMOVAR_SANITIZE)
    # Sanitizers see only the host code, and make compiling shaders slow. These tests only add variants of shaders.
    set(variants Shaders.ADeviceWithout* Kernels.EverySize* Kernels.LongRows* Kernels.AttentionHas* Kernels.ARecurrent*
        *EveryPairOfCacheTypes* *EveryCacheType* *HiddenSlots* */SameLogitsTest.*)
    list(JOIN variants : variants)
    set_property(TEST vulkan APPEND PROPERTY ENVIRONMENT GTEST_FILTER=-${variants})
  endif()
  # lavapipe's subgroups have a lane for each 32 bits of its vectors, and by default 8. Other sizes get the main kernels.
  foreach(lanes IN ITEMS 4 16)
    if(NOT SAMOVAR_SANITIZE)
      math(EXPR bits "32 * ${lanes}")
      add_test(NAME vulkan_subgroups_${lanes} COMMAND test_vulkan --gtest_filter=*InFloats*:*SameLogitsWithExperts*:TopLogits.*)
      set_tests_properties(vulkan_subgroups_${lanes} PROPERTIES FAIL_REGULAR_EXPRESSION ${findings}
                           ENVIRONMENT "SAMOVAR_VULKAN_VALIDATION=1;LP_NATIVE_VECTOR_WIDTH=${bits}")
    endif()
  endforeach()
  # Only a newer lavapipe has cooperative matrices. It compiles them slowly, so it runs just the tests that reach them.
  file(GLOB newer_lavapipe ${own_sdk}/share/vulkan/icd.d/lvp_icd*.json)
  if(newer_lavapipe AND headers_have_tiles AND NOT glslc_lacks_tiles)
    add_test(NAME vulkan_tiles COMMAND test_vulkan
             --gtest_filter=Shaders.*Tiles*:*EverySize*:*LongRuns*:*AllWeightTypesMixed*:*HiddenSlots*:*ReferenceWithScales*:*WholeSpans*)
    set(variables SAMOVAR_VULKAN_VALIDATION=1 VK_DRIVER_FILES=${newer_lavapipe}
        VK_LAYER_PATH=${own_sdk}/share/vulkan/explicit_layer.d LD_LIBRARY_PATH=${own_sdk}/lib)
    set_tests_properties(vulkan_tiles PROPERTIES ENVIRONMENT "${variables}" FAIL_REGULAR_EXPRESSION ${findings} COST 300)
  endif()
  samovar_tests(backends/vulkan/traffic samovar_vulkan)
  # Mesa's driver for AMD compiles for a GPU that is not there, and reports spills. Sanitizers would only slow it down.
  file(GLOB radv /usr/share/vulkan/icd.d/radeon_icd*.json)
  if(radv AND NOT SAMOVAR_SANITIZE)
    samovar_tests(backends/vulkan/radv samovar_vulkan)
    target_include_directories(test_radv SYSTEM PRIVATE ${vulkan_headers})
    list(JOIN radv : radv)
    set_tests_properties(radv PROPERTIES ENVIRONMENT "RADV_FORCE_FAMILY=navi21;VK_DRIVER_FILES=${radv}" COST 60)
  endif()
  add_library(fake_gpu MODULE tests/backends/vulkan/fake_gpu.cpp)
  target_include_directories(fake_gpu SYSTEM PRIVATE ${vulkan_headers})
  target_link_libraries(fake_gpu PRIVATE ${CMAKE_DL_LIBS})
endif()
