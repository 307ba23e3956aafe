raddle_passes(Expand)

raddle_library(RaddleExpand
  CountingSort.cpp
  Expansion.cpp
  GroupFactors.cpp
  GroupTerms.cpp
  Grouping.cpp
  KeyCode.cpp
  ResolveWriters.cpp
  SelectRanks.cpp
  Selection.cpp
  LINK RaddleFormula)
