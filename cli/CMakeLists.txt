# All but main, so that manuals/ can read the tables of options.
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main.c$")
add_library(sb_cli STATIC ${sources})
target_link_libraries(sb_cli PUBLIC sb_engine sb_compare)

add_executable(samebits main.c)
target_link_libraries(samebits PRIVATE sb_cli)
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
target_include_directories(sb_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)

# So that `record` works from a checkout. An installed command lies inside the package, and looks there first.
if(NOT SKBUILD)
    set_source_files_properties(recorder.c PROPERTIES
        COMPILE_DEFINITIONS "SB_CHECKOUT_PACKAGE=\"${PROJECT_SOURCE_DIR}/python/samebits\"")
endif()

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
    add_subdirectory(manuals)
endif()
