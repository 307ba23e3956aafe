raddle_passes(Fuse)

raddle_library(RaddleFuse
  Anchor.cpp
  Fill.cpp
  FoldScales.cpp
  FormByteProducts.cpp
  FormFma.cpp
  FormSweeps.cpp
  KeepWritten.cpp
  LowerWholeReductions.cpp
  Moment.cpp
  Offset.cpp
  Prover.cpp
  ScaleOperands.cpp
  Separation.cpp
  SplitSweep.cpp
  SweepPlan.cpp
  Tie.cpp
  Trials.cpp
  LINK RaddleFormula)
