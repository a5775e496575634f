add_library(sb_seeds STATIC stream.c)
target_link_libraries(sb_seeds PUBLIC sb_base)
