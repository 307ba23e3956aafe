raddle_library(RaddleSolver
  AnySchedule.cpp
  Bounds.cpp
  Checker.cpp
  Encoding.cpp
  Interval.cpp
  Problem.cpp
  Slack.cpp)
