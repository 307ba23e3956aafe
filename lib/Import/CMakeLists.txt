raddle_passes(Import)

raddle_library(RaddleImport
  Combiners.cpp
  Constants.cpp
  Dialects.cpp
  Floats.cpp
  FormulaBuilder.cpp
  Group.cpp
  Import.cpp
  Importer.cpp
  IndexAlgebra.cpp
  Input.cpp
  Integers.cpp
  Kept.cpp
  Limits.cpp
  NanSkipping.cpp
  Outline.cpp
  Polynomial.cpp
  Reorder.cpp
  Roundings.cpp
  Selection.cpp
  Shapes.cpp
  Sharing.cpp
  Structured.cpp
  Tensors.cpp
  LINK RaddleAlgDialect RaddleSupport)
