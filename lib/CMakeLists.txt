# Libraries that know no dialect.
add_subdirectory(Layout)
add_subdirectory(Machine)
add_subdirectory(Solver)
add_subdirectory(Support)
add_subdirectory(Target)

# What several stages ask: the model of time, and facts about formulas.
add_subdirectory(Cost)
add_subdirectory(Formula)

# The compiler's stages, in order.
add_subdirectory(Import)
add_subdirectory(Expand)
add_subdirectory(Normalize)
add_subdirectory(Partition)
add_subdirectory(Fuse)
add_subdirectory(Recurrence)
add_subdirectory(Gradient)
add_subdirectory(Tile)
add_subdirectory(Schedule)
add_subdirectory(Specialize)
add_subdirectory(Protocol)
add_subdirectory(Emit)
add_subdirectory(Package)
raddle_tablegen(${PROJECT_SOURCE_DIR}/include/raddle/Passes.td raddle/Passes.h.inc
  -gen-pass-decls -name Nesting)
raddle_library(RaddlePipeline Offload.cpp Pipeline.cpp RetryOnSpill.cpp LINK
  RaddleImport RaddleExpand RaddleNormalize RaddlePartition RaddleFuse RaddleRecurrence
  RaddleGradient
  RaddleTile RaddleSchedule RaddleSpecialize RaddleProtocol RaddleEmit RaddlePackage)

# These link nothing of the compiler.
add_subdirectory(Simulator)
add_subdirectory(Runtime)
