# The man page and the shells' completions. They go to share/ in the build folder, under their installed names.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(write_manual ${sources})
target_link_libraries(write_manual PRIVATE sb_cli)

function(add_manual format path)
    set(output ${PROJECT_BINARY_DIR}/share/${path})
    set(template ${CMAKE_CURRENT_SOURCE_DIR}/templates/samebits.${format})
    get_filename_component(folder ${output} DIRECTORY)
    add_custom_command(OUTPUT ${output} DEPENDS write_manual ${template} VERBATIM
                       COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
                       COMMAND write_manual ${format} ${template} ${output})
    set(manuals ${manuals} ${output} PARENT_SCOPE)
endfunction()

add_manual(man man/man1/samebits.1)
add_manual(bash bash-completion/completions/samebits)
add_manual(zsh zsh/site-functions/_samebits)
add_manual(fish fish/vendor_completions.d/samebits.fish)
add_custom_target(manuals ALL DEPENDS ${manuals})
