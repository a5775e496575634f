file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(sb_base STATIC ${sources})
target_link_libraries(sb_base PUBLIC lib::jansson lib::crypto lib::yaml Threads::Threads m ${CMAKE_DL_LIBS})
