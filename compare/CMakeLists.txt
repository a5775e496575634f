file(GLOB sources CONFIGURE_DEPENDS *.c logs/*.c pytorch/*.c)
add_library(sb_compare STATIC ${sources})
target_link_libraries(sb_compare PUBLIC sb_capture)
