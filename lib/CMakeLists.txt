raddle_library(RaddlePipeline Pipeline.cpp)
