raddle_passes(Recurrence)

raddle_library(RaddleRecurrence
  Chunks.cpp
  Consumers.cpp
  Halving.cpp
  Hoist.cpp
  Intervals.cpp
  Linear.cpp
  LowerScans.cpp
  MatrixForm.cpp
  Methods.cpp
  OrderStates.cpp
  Pairing.cpp
  PrefixForm.cpp
  Prepare.cpp
  Recurrence.cpp
  Scans.cpp
  ShrinkStates.cpp
  SplitTime.cpp
  StageWriter.cpp
  StateSpace.cpp
  Stepwise.cpp
  LINK RaddleExpand RaddleFuse RaddleNormalize RaddlePartition)
