add_library(module_mpi MODULE module.c)
target_link_libraries(module_mpi PRIVATE sb_base MPI::MPI_C)
target_link_options(module_mpi PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(module_mpi PROPERTIES PREFIX "" OUTPUT_NAME samebits-mpi
                                            LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/modules)
