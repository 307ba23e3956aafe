add_library(RaddleRuntime STATIC CApi.cpp)
target_include_directories(RaddleRuntime PUBLIC ${PROJECT_SOURCE_DIR}/include)

# What users load. It carries its own C++ library and exports only the C API, so
# it runs on hosts older than the builder and beside any framework.
add_library(raddle_runtime SHARED $<TARGET_OBJECTS:RaddleRuntime>)
target_include_directories(raddle_runtime PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(raddle_runtime PRIVATE
  $<$<TARGET_EXISTS:RaddleSimulator>:$<LINK_LIBRARY:WHOLE_ARCHIVE,RaddleSimulator>>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(raddle_runtime PRIVATE -static-libstdc++ -static-libgcc
  LINKER:--version-script=${exports} LINKER:--no-undefined)
set_target_properties(raddle_runtime PROPERTIES LINK_DEPENDS ${exports})
