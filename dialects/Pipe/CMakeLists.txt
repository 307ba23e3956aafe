raddle_tablegen(PipeOps.td Pipe/PipeDialect.h.inc -gen-dialect-decls -dialect=pipe)
raddle_tablegen(PipeOps.td Pipe/PipeDialect.cpp.inc -gen-dialect-defs -dialect=pipe)
raddle_tablegen(PipeOps.td Pipe/PipeTypes.h.inc -gen-typedef-decls -typedefs-dialect=pipe)
raddle_tablegen(PipeOps.td Pipe/PipeTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=pipe)
raddle_tablegen(PipeOps.td Pipe/PipeOps.h.inc -gen-op-decls)
raddle_tablegen(PipeOps.td Pipe/PipeOps.cpp.inc -gen-op-defs)

raddle_library(RaddlePipeDialect PipeOps.cpp LINK RaddleTileDialect)
