add_subdirectory(Package)
add_subdirectory(Runtime)
raddle_library(RaddlePipeline Pipeline.cpp LINK
  RaddleAlgDialect
  RaddlePackage
)
