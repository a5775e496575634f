file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(samebits ${sources})
target_link_libraries(samebits PRIVATE sb_engine sb_compare)
set_target_properties(samebits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# So that `record` works from a checkout. An installed command lies inside the package, and needs no such hint.
if(NOT SKBUILD)
    set_source_files_properties(recorder.c PROPERTIES
        COMPILE_DEFINITIONS "SB_CHECKOUT_PACKAGE=\"${PROJECT_SOURCE_DIR}/python/samebits\"")
endif()
