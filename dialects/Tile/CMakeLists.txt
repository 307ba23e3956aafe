raddle_tablegen(TileOps.td Tile/TileDialect.h.inc -gen-dialect-decls)
raddle_tablegen(TileOps.td Tile/TileDialect.cpp.inc -gen-dialect-defs)
raddle_tablegen(TileOps.td Tile/TileEnums.h.inc -gen-enum-decls)
raddle_tablegen(TileOps.td Tile/TileEnums.cpp.inc -gen-enum-defs)
raddle_tablegen(TileOps.td Tile/TileAttrs.h.inc -gen-attrdef-decls)
raddle_tablegen(TileOps.td Tile/TileAttrs.cpp.inc -gen-attrdef-defs)
raddle_tablegen(TileOps.td Tile/TileTypes.h.inc -gen-typedef-decls)
raddle_tablegen(TileOps.td Tile/TileTypes.cpp.inc -gen-typedef-defs)
raddle_tablegen(TileOps.td Tile/TileOps.h.inc -gen-op-decls)
raddle_tablegen(TileOps.td Tile/TileOps.cpp.inc -gen-op-defs)

raddle_library(RaddleTileDialect ColumnSets.cpp Slice.cpp TensorMemoryOps.cpp TileDialect.cpp TileOps.cpp
  Unpacking.cpp
  LINK RaddleLayout RaddleMachine)
