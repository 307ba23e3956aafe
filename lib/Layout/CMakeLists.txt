raddle_library(RaddleLayout Layout.cpp)
