file(GLOB sources CONFIGURE_DEPENDS *.c pytorch/*.c import/*.c import/formats/*.c)
list(FILTER sources EXCLUDE REGEX "fingerprint_row.c$")
add_library(sb_capture STATIC ${sources})
samebits_add_variants(sb_capture VARIANTS ${SAMEBITS_VECTOR_VARIANTS} SOURCES fingerprint_row.c)
target_link_libraries(sb_capture PUBLIC sb_base lib::sqlite3 lib::z)

list(JOIN SAMEBITS_NUMERIC_FLAGS " " numeric_flags)
string(STRIP "${SAMEBITS_USER_FLAGS} ${numeric_flags}" flags)
string(REGEX REPLACE "[\"\\;]" "" flags "${flags}")
set_source_files_properties(environment.c PROPERTIES
    COMPILE_DEFINITIONS "SB_COMPILER_FLAGS=\"${flags}\"")
