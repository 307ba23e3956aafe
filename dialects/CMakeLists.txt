add_subdirectory(Alg)
