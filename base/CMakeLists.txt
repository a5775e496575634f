file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(sb_base STATIC ${sources})
target_link_libraries(sb_base PUBLIC PkgConfig::jansson PkgConfig::libcrypto PkgConfig::yaml-0.1 Threads::Threads m
                                     ${CMAKE_DL_LIBS})
