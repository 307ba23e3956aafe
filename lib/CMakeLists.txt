add_subdirectory(Fuse)
add_subdirectory(Simulator)
add_subdirectory(Package)
add_subdirectory(Runtime)
raddle_library(RaddlePipeline Pipeline.cpp LINK
  RaddleAlgDialect
  RaddleFuse
  RaddlePackage
)
