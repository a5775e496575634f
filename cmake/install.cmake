# What the pip package holds beside its Python (see pyproject.toml), laid out as in the build folder.
if(NOT SKBUILD)
    return()
endif()

function(samebits_install target folder)
    # A library outside the loader's path, as the toolkit's often are, is then found where the build found it.
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} DESTINATION samebits/${folder})
endfunction()

samebits_install(samebits bin)
samebits_install(samebits_library bin)
foreach(module mpi cuda ${SAMEBITS_VENDOR_LIBRARIES})
    if(TARGET module_${module})
        samebits_install(module_${module} bin/modules)
    endif()
endforeach()
