# One program holds every target, so there is one link. Other builds only list the sources, for clang-tidy.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(fuzz EXCLUDE_FROM_ALL ${sources})
target_link_libraries(fuzz PRIVATE sb_engine sb_compare)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# No file's bytes reach the inner kernels, whose checks would take longer to compile than all the rest of a build for
# fuzzing. scripts/sanitize has them.
if(CMAKE_C_FLAGS_RELEASE MATCHES "fuzzer-no-link")
    foreach(variant ${SAMEBITS_SCALAR_VARIANTS} ${SAMEBITS_VECTOR_VARIANTS})
        target_compile_options(sb_engine_${variant} PRIVATE -fno-sanitize=all)
    endforeach()
endif()
