// Code that is loaded at run time, so that one build starts on any machine. Nothing is ever unloaded: a library's
// threads may still be running.
#pragma once

#include <stdbool.h>

#include "base/error.h"

// Stores the function's address, or NULL, at `function_address`.
bool sb_find_function(void *library, const char *name, void *function_address);

// What each of our modules exports as `sb_module`.
typedef struct {
    const char *version; // of the project; modules share structures with their loader, so it must be the same
    sb_error_buffer **errors;
    const void *interface;
} sb_module_header;

#define SB_MODULE(interface)                                                                                           \
    __attribute__((visibility("default"))) const sb_module_header sb_module = {SB_VERSION, &sb_errors, &(interface)}

// Modules lie in "modules" beside the program, or in the folder that SAMEBITS_MODULES names.
bool sb_has_module(const char *name);
sb_status sb_load_module(const char *name, const void **interface) SB_MUST_USE;
// For a library, whose modules lie beside it and not beside the program: `home` is its folder.
sb_status sb_load_module_from(const char *home, const char *name, const void **interface) SB_MUST_USE;
