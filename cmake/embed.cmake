# Sets `variable` to the bytes of the files, one after another, as the items of a C array. This is done here and not by
# the build, so that clang-tidy finds the result too.
function(samebits_read_bytes variable)
    set(hex "")
    foreach(file ${ARGN})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
        file(READ ${file} content HEX)
        string(APPEND hex "${content}")
    endforeach()
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
    string(REPLACE "0x0a," "0x0a,\n" bytes "${bytes}")
    set(${variable} "${bytes}" PARENT_SCOPE)
endfunction()
