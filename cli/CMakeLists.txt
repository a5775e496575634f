file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(samebits ${sources})
target_link_libraries(samebits PRIVATE sb_engine sb_compare)
set_target_properties(samebits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
