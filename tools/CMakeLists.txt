raddle_tool(raddle-opt raddle-opt/raddle-opt.cpp LINK RaddlePipeline)
