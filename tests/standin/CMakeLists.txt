# The three GPU modules again, from the same host code and the same .cu files, for a stand-in and doubles that need no
# GPU. A program finds them when SAMEBITS_MODULES and LD_LIBRARY_PATH both name this build folder.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

function(samebits_add_double name)
    add_library(${name} SHARED ${ARGN})
    target_compile_options(${name} PRIVATE -fvisibility=default -U_FORTIFY_SOURCE)
    target_include_directories(${name} SYSTEM PUBLIC ${SAMEBITS_CUDA_INCLUDES})
endfunction()

samebits_add_double(standin driver.c memory.c runtime.c threads.c ${PROJECT_SOURCE_DIR}/base/fpu.c)
set_target_properties(standin PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
file(CREATE_LINK libcuda.so.1 ${CMAKE_CURRENT_BINARY_DIR}/libnvidia-ml.so.1 SYMBOLIC)

# CMake would hand a .cu file to nvcc, so each gets a C++ file that includes it.
foreach(source ${SAMEBITS_DEVICE_SOURCES})
    get_filename_component(name ${source} NAME_WE)
    file(CONFIGURE OUTPUT ${name}.cpp CONTENT "#include \"tests/standin/device.h\"\n#include \"@source@\" // NOLINT\n" @ONLY)
    list(APPEND kernels ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
endforeach()
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "-mfma;-fno-strict-aliasing;-fno-exceptions;-O1")
samebits_add_module(standin_cuda cuda SOURCES ${kernels} LINK sb_cuda_host standin)
set_target_properties(standin_cuda PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)

foreach(library ${SAMEBITS_VENDOR_LIBRARIES})
    file(GLOB sources CONFIGURE_DEPENDS ${library}*/*.c)
    samebits_add_double(${library}_double ${sources} vendor_math.c)
    target_link_libraries(${library}_double PUBLIC standin)
    samebits_add_module(standin_${library} ${library} LINK sb_${library}_host ${library}_double)
endforeach()

if(TARGET sb_cudnn_host)
    file(STRINGS ${SAMEBITS_cudnn_INCLUDE}/cudnn_graph.h plans_without_a_gpu REGEX CUDNN_ATTR_ENGINE_DEVICEPROP)
endif()
if(plans_without_a_gpu)
    add_executable(test_real_cudnn test_real_cudnn.c)
    target_include_directories(test_real_cudnn SYSTEM PRIVATE ${SAMEBITS_CUDA_INCLUDES})
    target_link_libraries(test_real_cudnn PRIVATE sb_cudnn_host sb_test_support ${SAMEBITS_cudnn_LIBRARY})
    target_link_options(test_real_cudnn PRIVATE LINKER:--wrap=cudnnBackendSetAttribute)
    add_test(NAME test_real_cudnn COMMAND test_real_cudnn)
endif()

find_path(SAMEBITS_cupti_INCLUDE cupti.h HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES ../extras/CUPTI/include)
if(SAMEBITS_cupti_INCLUDE)
    samebits_add_double(cupti_double cupti.c)
    target_include_directories(cupti_double SYSTEM PRIVATE ${SAMEBITS_cupti_INCLUDE})
endif()
