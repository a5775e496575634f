# A toolchain file: builds for 64-bit Arm on x86-64, against what scripts/fetch-arm-libraries unpacks.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)

set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ARM_COMPILER)
if(ARM_COMPILER STREQUAL "clang")
    set(CMAKE_C_COMPILER clang)
    set(CMAKE_C_COMPILER_TARGET aarch64-linux-gnu)
else()
    set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
endif()

get_filename_component(libraries "${CMAKE_CURRENT_LIST_DIR}/../build/arm-libraries" ABSOLUTE)
set(ENV{PKG_CONFIG_SYSROOT_DIR} "${libraries}")
set(ENV{PKG_CONFIG_LIBDIR} "${libraries}/usr/lib/aarch64-linux-gnu/pkgconfig")
set(ENV{PKG_CONFIG_PATH} "")
set(ENV{PKG_CONFIG_ALLOW_SYSTEM_LIBS} 1)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES "${libraries}/usr/include" "${libraries}/usr/include/aarch64-linux-gnu")
