raddle_tool(raddle-opt raddle-opt/raddle-opt.cpp LINK RaddlePipeline)
raddle_tool(raddle-compile raddle-compile/raddle-compile.cpp LINK RaddlePipeline)
