raddle_library(RaddleFormula
  Affine.cpp
  Bound.cpp
  ByteProduct.cpp
  Canonical.cpp
  Digits.cpp
  Evaluate.cpp
  Forms.cpp
  Formula.cpp
  Growth.cpp
  Inline.cpp
  IntegerRange.cpp
  KeptShare.cpp
  Mask.cpp
  Precision.cpp
  ProgramBuilder.cpp
  Requirements.cpp
  Rounding.cpp
  Sample.cpp
  ScalarBuilder.cpp
  Setting.cpp
  Stages.cpp
  States.cpp
  SumOfProducts.cpp
  Writers.cpp
  LINK RaddleAlgDialect RaddleImport RaddleMachine)
target_include_directories(RaddleFormula PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib>)
