raddle_passes(Normalize)

raddle_library(RaddleNormalize
  FindBound.cpp
  FlattenSweeps.cpp
  FoldUnitIndices.cpp
  InlineTensors.cpp
  LiftMasks.cpp
  MergeIndices.cpp
  OrderProducts.cpp
  ReduceByDigits.cpp
  Simplify.cpp
  SplitIndices.cpp
  SumBytesExactly.cpp
  TileWindows.cpp
  Unpack.cpp
  UnrollWindows.cpp
  Windows.cpp
  LINK RaddleFormula)
