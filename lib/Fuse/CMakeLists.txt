raddle_passes(Fuse)

raddle_library(RaddleFuse
  Anchor.cpp
  Evaluate.cpp
  FoldScales.cpp
  FormFma.cpp
  FormSweeps.cpp
  Formula.cpp
  InlineTensors.cpp
  LiftMasks.cpp
  LowerWholeReductions.cpp
  Mask.cpp
  Prover.cpp
  ScalarBuilder.cpp
  Separation.cpp
  Simplify.cpp
  SumOfProducts.cpp
  SweepPlan.cpp
  LINK RaddleAlgDialect)
