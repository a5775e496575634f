# Every installation has one layout: the Python package, whose bin/ holds what the build folder does. So the command,
# the library, the modules and the recorder find each other from where they lie, and the whole may be moved.
include(GNUInstallDirs)
if(SKBUILD) # pip, which adds the Python files and a launcher; see pyproject.toml
    set(package samebits)
    foreach(folder DATADIR MANDIR DOCDIR)
        set(CMAKE_INSTALL_${folder} ${SKBUILD_DATA_DIR}/${CMAKE_INSTALL_${folder}})
    endforeach()
else()
    set(package ${CMAKE_INSTALL_LIBDIR}/samebits/python/samebits)
    install(DIRECTORY python/samebits/ DESTINATION ${package} PATTERN __pycache__ EXCLUDE)
    file(RELATIVE_PATH command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/samebits/python/samebits/bin)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/link)
    file(CREATE_LINK ${command}/samebits ${PROJECT_BINARY_DIR}/link/samebits SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/link/samebits TYPE BIN)
endif()

# A library outside the loader's path, as the toolkit's often are, is found where the build found it. A wheel for other
# machines turns that off, and looks where pip puts NVIDIA's libraries for PyTorch.
if(NOT DEFINED CMAKE_INSTALL_RPATH_USE_LINK_PATH)
    set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
elseif(SKBUILD AND NOT CMAKE_INSTALL_RPATH_USE_LINK_PATH)
    foreach(library ${SAMEBITS_VENDOR_LIBRARIES})
        set(nvidia $ORIGIN/../../../nvidia)
        set_property(TARGET module_${library} APPEND PROPERTY INSTALL_RPATH ${nvidia}/${library}/lib
                     ${nvidia}/cu${CUDAToolkit_VERSION_MAJOR}/lib)
    endforeach()
endif()

function(samebits_install target folder)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ${CMAKE_INSTALL_RPATH_USE_LINK_PATH})
    install(TARGETS ${target} DESTINATION ${package}/${folder})
endfunction()

samebits_install(samebits bin)
samebits_install(samebits_library bin)
foreach(module mpi cuda ${SAMEBITS_VENDOR_LIBRARIES})
    if(TARGET module_${module})
        samebits_install(module_${module} bin/modules)
    endif()
endforeach()

install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
if(TARGET manuals)
    set(share ${PROJECT_BINARY_DIR}/share)
    install(DIRECTORY ${share}/man/ TYPE MAN)
    install(DIRECTORY ${share}/bash-completion ${share}/fish ${share}/zsh TYPE DATA)
endif()
