file(GLOB sources CONFIGURE_DEPENDS *.c html/*.c logs/*.c many/*.c pytorch/*.c)
add_library(sb_compare STATIC ${sources})
target_link_libraries(sb_compare PUBLIC sb_capture)

# The report's style and script, for html/document.c.
function(embed name)
    list(TRANSFORM ARGN PREPEND html/page/)
    samebits_read_bytes(bytes ${ARGN})
    file(CONFIGURE OUTPUT embedded/${name}.inc CONTENT "${bytes}")
endfunction()
embed(report_style style.css)
embed(report_script elements.js scales.js line_chart.js heat_map.js charts.js)
target_include_directories(sb_compare PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
