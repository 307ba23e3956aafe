raddle_passes(Tile)

raddle_library(RaddleTile
  Builder.cpp
  ChooseTiles.cpp
  Cost.cpp
  DeferReductions.cpp
  Estimate.cpp
  Formula.cpp
  Grid.cpp
  Lowering.cpp
  Masks.cpp
  Products.cpp
  Ranges.cpp
  Reductions.cpp
  LINK RaddleAlgDialect RaddleMachine RaddleTileDialect)
