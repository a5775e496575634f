file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(samebits ${sources})
target_link_libraries(samebits PRIVATE sb_engine sb_compare)
set_target_properties(samebits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The examples, as rows of the table in examples.c.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.yaml)
set(rows "")
foreach(example ${examples})
    get_filename_component(name ${example} NAME_WLE)
    samebits_read_bytes(bytes ${example})
    string(APPEND rows "EXAMPLE(\"${name}\", ${bytes} 0)\n")
endforeach()
file(CONFIGURE OUTPUT embedded/examples.inc CONTENT "${rows}")
target_include_directories(samebits PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)

# So that `record` works from a checkout. An installed command lies inside the package, and needs no such hint.
if(NOT SKBUILD)
    set_source_files_properties(recorder.c PROPERTIES
        COMPILE_DEFINITIONS "SB_CHECKOUT_PACKAGE=\"${PROJECT_SOURCE_DIR}/python/samebits\"")
endif()
