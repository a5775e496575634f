# Sources that are compiled once for each instruction set (see base/vector/vector.h). Everything else is compiled for the
# architecture's baseline, so one binary starts on any CPU and picks its kernels then.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(SAMEBITS_VECTOR_VARIANTS avx2 avx512)
    set(SAMEBITS_SCALAR_VARIANTS scalar scalar_fma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(SAMEBITS_VECTOR_VARIANTS neon)
    set(SAMEBITS_SCALAR_VARIANTS scalar)
else()
    message(FATAL_ERROR "samebits runs on x86-64 and 64-bit Arm, not on ${CMAKE_SYSTEM_PROCESSOR}")
endif()

# The scalar builds are kept scalar, or they would be no independent check of the vector ones.
set(SAMEBITS_FLAGS_scalar -fno-tree-vectorize -fno-tree-slp-vectorize)
set(SAMEBITS_FLAGS_scalar_fma ${SAMEBITS_FLAGS_scalar} -mfma)
set(SAMEBITS_FLAGS_avx2 -mavx2 -mfma)
set(SAMEBITS_FLAGS_avx512 -mavx512f -mavx512dq -mfma)

function(samebits_add_variants target)
    cmake_parse_arguments(arg "" "" "VARIANTS;SOURCES" ${ARGN})
    foreach(variant ${arg_VARIANTS})
        add_library(${target}_${variant} OBJECT ${arg_SOURCES})
        target_compile_definitions(${target}_${variant} PRIVATE SB_VARIANT=${variant} SB_VARIANT_${variant})
        target_compile_options(${target}_${variant} PRIVATE ${SAMEBITS_FLAGS_${variant}})
        target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${variant}>)
    endforeach()
endfunction()
