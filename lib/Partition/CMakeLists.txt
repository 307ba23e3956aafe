raddle_passes(Partition)

raddle_library(RaddlePartition
  AddUnordered.cpp
  Agreements.cpp
  AssignIndices.cpp
  ChooseChunks.cpp
  ChooseLayouts.cpp
  ChooseSplits.cpp
  ChooseStages.cpp
  CostModel.cpp
  Cuts.cpp
  FormRegions.cpp
  Graph.cpp
  InlinePlans.cpp
  OutlineStages.cpp
  PlaceResults.cpp
  PlainProgram.cpp
  Program.cpp
  RegionSearch.cpp
  RegionTrials.cpp
  ScatterSums.cpp
  ShareSweep.cpp
  StoreFactors.cpp
  StorePartials.cpp
  UnfoldWindows.cpp
  WidenTotals.cpp
  LINK RaddleFuse RaddleTile)
