foreach(name kernels gpu)
    add_executable(bench_${name} ${name}.c timing.c)
    target_link_libraries(bench_${name} PRIVATE sb_engine)
endforeach()
