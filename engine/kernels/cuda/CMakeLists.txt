# The host's code is in object libraries, because tests/standin links it too.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/modules)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(sb_cuda_host OBJECT ${sources})
target_include_directories(sb_cuda_host SYSTEM PRIVATE ${SAMEBITS_CUDA_INCLUDES})
target_compile_definitions(sb_cuda_host PRIVATE SB_CUDA_TOOLKIT="${SAMEBITS_CUDA_TOOLKIT}"
                                                SB_CUDA_FAMILIES="${SAMEBITS_CUDA_FAMILY_TEXT}")

add_library(sb_cuda_device OBJECT ${SAMEBITS_DEVICE_SOURCES})
set_target_properties(sb_cuda_device PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
target_compile_options(sb_cuda_device PRIVATE ${SAMEBITS_CUDA_NUMERIC_FLAGS} --threads=0 -Wno-deprecated-gpu-targets
                                              $<$<BOOL:${SAMEBITS_WERROR}>:-Werror=all-warnings>)
samebits_add_module(module_cuda cuda LINK sb_cuda_host sb_cuda_device CUDA::cudart_static stdc++)

foreach(library ${SAMEBITS_VENDOR_LIBRARIES})
    file(GLOB sources CONFIGURE_DEPENDS ${library}/*.c)
    add_library(sb_${library}_host OBJECT ${sources})
    target_include_directories(sb_${library}_host SYSTEM PRIVATE ${SAMEBITS_CUDA_INCLUDES} ${CMAKE_CURRENT_BINARY_DIR})
    samebits_add_module(module_${library} ${library} LINK sb_${library}_host ${SAMEBITS_${library}_LIBRARY})
endforeach()
if(TARGET module_nccl)
    target_link_libraries(module_nccl PRIVATE CUDA::cudart_static stdc++)
endif()
if(TARGET sb_cublas_host)
    samebits_list_names(${SAMEBITS_cublas_INCLUDE}/cublasLt.h CUBLASLT_MATMUL_TILE_ cublas_tiles.inc)
    samebits_list_names(${SAMEBITS_cublas_INCLUDE}/cublasLt.h CUBLASLT_MATMUL_STAGES_ cublas_stages.inc)
endif()
if(TARGET sb_cudnn_host)
    samebits_list_names(${SAMEBITS_cudnn_INCLUDE}/cudnn_graph.h CUDNN_KNOB_TYPE_ cudnn_knobs.inc)
endif()
