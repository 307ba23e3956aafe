find_package(nlohmann_json 3.9 REQUIRED)

add_library(RaddleRuntime STATIC
  Artifact.cpp
  Copies.cpp
  CudaApi.cpp
  CudaGpu.cpp
  DryRun.cpp
  Expr.cpp
  Folder.cpp
  Gpu.cpp
  GpuProgram.cpp
  HipApi.cpp
  HipGpu.cpp
  Launch.cpp
  Manifest.cpp
  Module.cpp
  Operands.cpp
  SimulatedProgram.cpp
  Tma.cpp
  Workspace.cpp)
target_include_directories(RaddleRuntime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(RaddleRuntime
  PUBLIC RaddleSimulator
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ${CMAKE_DL_LIBS})

# What users load. It carries its own C++ library and exports only the C API, so
# it runs beside any framework, whichever C++ library that brings.
add_library(raddle_runtime SHARED CApi.cpp)
target_link_libraries(raddle_runtime PRIVATE RaddleRuntime)
# Nothing in the library calls the simulator's own C entry points.
set_target_properties(raddle_runtime PROPERTIES
  LINK_LIBRARY_OVERRIDE "WHOLE_ARCHIVE,RaddleSimulator")
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Dropping the unused parts of that library also drops their need for a new glibc.
target_link_options(raddle_runtime PRIVATE -static-libstdc++ LINKER:--gc-sections
  LINKER:--version-script=${exports} LINKER:--no-undefined)
set_target_properties(raddle_runtime PROPERTIES LINK_DEPENDS ${exports})
