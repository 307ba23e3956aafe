add_subdirectory(Alg)
add_subdirectory(Pipe)
add_subdirectory(Tile)
