pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
pkg_check_modules(mpfr REQUIRED IMPORTED_TARGET mpfr)

add_library(sb_test_support STATIC c/support.c c/oracle.c c/trials.c)
target_link_libraries(sb_test_support PUBLIC sb_engine sb_compare PkgConfig::cmocka)
target_compile_definitions(sb_test_support PUBLIC FIXTURES="${PROJECT_SOURCE_DIR}/fixtures")

file(GLOB tests CONFIGURE_DEPENDS c/test_*.c)
foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE sb_test_support)
    add_test(NAME ${name} COMMAND ${name})
endforeach()
target_link_libraries(test_math PRIVATE PkgConfig::mpfr)

if(SAMEBITS_DEVICE_SOURCES AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    add_subdirectory(standin)

    # The order of the threads, and the size of the GPU, which decides the tiles.
    function(add_standin_test name order multiprocessors)
        set(folder ${CMAKE_CURRENT_BINARY_DIR}/standin)
        add_test(NAME standin_${name} COMMAND ${ARGN})
        set_property(TEST standin_${name} PROPERTY ENVIRONMENT EXPECT_GPU=1 SAMEBITS_MODULES=${folder}
                     LD_LIBRARY_PATH=${folder} STANDIN_ORDER=${order} STANDIN_MULTIPROCESSORS=${multiprocessors})
    endfunction()
    add_standin_test(ops 2 40 test_ops cuda)
    add_standin_test(ascending 0 1 test_cuda 0 3)
    add_standin_test(descending 1 132 test_cuda 1 3)
    add_standin_test(shuffled 2 10 test_cuda 2 3)
endif()
