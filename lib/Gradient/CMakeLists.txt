raddle_passes(Gradient)

raddle_library(RaddleGradient
  Adjoint.cpp
  Derivatives.cpp
  PrintJson.cpp
  Product.cpp
  Residuals.cpp
  ReversePass.cpp
  Scans.cpp
  Scatter.cpp
  Stabilizers.cpp
  Vjp.cpp
  LINK RaddleFormula RaddleSupport)
