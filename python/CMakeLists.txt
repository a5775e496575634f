# The library that the Python package loads. It takes the archives as plain files, so that using anything in them that
# needs SQLite or OpenSSL fails to link: a Python has its own copies of those, of other versions.
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(samebits_library SHARED ${sources})
add_dependencies(samebits_library sb_engine sb_capture sb_base)
target_link_libraries(samebits_library PRIVATE $<TARGET_FILE:sb_engine> $<TARGET_FILE:sb_capture> $<TARGET_FILE:sb_base>
                                               Threads::Threads m ${CMAKE_DL_LIBS})
target_link_options(samebits_library PRIVATE LINKER:--as-needed LINKER:--exclude-libs,ALL)
if(NOT CMAKE_C_FLAGS MATCHES "-fsanitize") # Clang leaves a sanitizer's symbols for the program to supply
    target_link_options(samebits_library PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(samebits_library PROPERTIES OUTPUT_NAME samebits LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
