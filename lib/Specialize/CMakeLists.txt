raddle_passes(Specialize)

raddle_library(RaddleSpecialize LoopWriter.cpp MergeRoles.cpp Specialize.cpp
  Timetable.cpp
  LINK RaddlePipeDialect)
