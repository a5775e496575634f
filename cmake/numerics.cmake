# Flags that decide bits. They come after the user's own on the command line, so they win.
#
# GCC and Clang fuse a*b+c by default, even across intrinsics. -fno-math-errno lets sqrt be one instruction.
set(SAMEBITS_NUMERIC_FLAGS -fno-fast-math -ffp-contract=off -fno-math-errno)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${SAMEBITS_NUMERIC_FLAGS}>")
# So does nvcc. The rest are its defaults.
set(SAMEBITS_CUDA_NUMERIC_FLAGS -fmad=false -ftz=false -prec-div=true -prec-sqrt=true)

# These also link in start-up code that flushes denormals in every thread.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
set(SAMEBITS_USER_FLAGS "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${build_type}}")
if(SAMEBITS_USER_FLAGS MATCHES "-Ofast|-ffast-math|-funsafe-math-optimizations|-mfpmath=387")
    message(FATAL_ERROR "${CMAKE_MATCH_0} would change the results; remove it from CFLAGS")
endif()
