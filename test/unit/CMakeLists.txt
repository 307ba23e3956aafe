# Two executables, since linking is the slow part and the runtime's tests must
# link nothing of the compiler. A folder here mirrors one in lib/.
find_package(GTest REQUIRED)

# Triton, which the tests use anyway, ships cuda.h for hosts with no toolkit.
file(GLOB triton_include
  ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/triton/backends/nvidia/include)
find_path(RADDLE_CUDA_INCLUDE_DIR cuda.h
  HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include ${triton_include} REQUIRED)

file(GLOB compiler_tests CONFIGURE_DEPENDS */*Test.cpp)
file(GLOB runtime_tests CONFIGURE_DEPENDS Runtime/*Test.cpp Simulator/*Test.cpp)
list(REMOVE_ITEM compiler_tests ${runtime_tests})
add_custom_target(raddle-test-programs)

function(raddle_test_program name)
  set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_include_directories(${name} SYSTEM PRIVATE ${RADDLE_CUDA_INCLUDE_DIR})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(raddle-test-programs ${name})
endfunction()

add_executable(raddle-runtime-tests ${runtime_tests})
raddle_test_program(raddle-runtime-tests RaddleRuntime GTest::gtest_main)

if(compiler_tests)
  add_executable(raddle-compiler-tests ${compiler_tests})
  raddle_test_program(raddle-compiler-tests RaddlePipeline GTest::gtest_main)
endif()

add_library(raddle-mock-cuda SHARED Runtime/MockCuda.cpp)
raddle_test_program(raddle-mock-cuda RaddleSimulator)
target_include_directories(raddle-mock-cuda PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(raddle-mock-cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/mock-cuda)
