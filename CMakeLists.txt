cmake_minimum_required(VERSION 3.18)
project(samebits VERSION 0.1.0 LANGUAGES C)

option(SAMEBITS_TESTS "Build the C tests and the benchmark, which need cmocka and MPFR" OFF)
option(SAMEBITS_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/numerics.cmake)
include(cmake/variants.cmake)
include(cmake/cuda.cmake)
add_compile_definitions(_GNU_SOURCE SB_VERSION="${PROJECT_VERSION}")
set(flags -Wall -Wextra -Wshadow -Wvla -Wno-missing-field-initializers $<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes>
          $<$<BOOL:${SAMEBITS_WERROR}>:-Werror> -fvisibility=hidden)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${flags}>")
include_directories(${PROJECT_SOURCE_DIR})

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(library jansson libcrypto sqlite3 yaml-0.1 zlib)
    pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()

foreach(layer base seeds capture engine compare cli)
    add_subdirectory(${layer})
endforeach()

if(SAMEBITS_TESTS)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(bench)
endif()
