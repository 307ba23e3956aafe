# Two executables, since linking is the slow part and the runtime's tests must
# link nothing of the compiler. A folder here mirrors one in lib/.
find_package(GTest REQUIRED)

file(GLOB compiler_tests CONFIGURE_DEPENDS */*Test.cpp)
file(GLOB runtime_tests CONFIGURE_DEPENDS Runtime/*Test.cpp Simulator/*Test.cpp)
list(REMOVE_ITEM compiler_tests ${runtime_tests})
add_custom_target(raddle-unit-tests)

function(raddle_unit_tests name)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE GTest::gtest_main)
  add_dependencies(raddle-unit-tests ${name})
endfunction()

if(runtime_tests)
  add_executable(raddle-runtime-tests ${runtime_tests})
  target_link_libraries(raddle-runtime-tests PRIVATE RaddleRuntime RaddleSimulator)
  raddle_unit_tests(raddle-runtime-tests)
endif()

if(compiler_tests)
  add_executable(raddle-compiler-tests ${compiler_tests})
  target_link_libraries(raddle-compiler-tests PRIVATE RaddlePipeline)
  raddle_unit_tests(raddle-compiler-tests)
endif()
