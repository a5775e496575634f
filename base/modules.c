#include "base/modules.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"

bool sb_find_function(void *library, const char *name, void *function_address) {
    void *symbol = dlsym(library, name);
    memcpy(function_address, &symbol, sizeof symbol);
    return symbol;
}

typedef struct {
    char text[PATH_MAX + 64];
} module_path;

static module_path path_of(const char *home, const char *name) {
    module_path path;
    const char *folder = getenv("SAMEBITS_MODULES");
    if (folder && *folder) {
        snprintf(path.text, sizeof path.text, "%s/samebits-%s.so", folder, name);
        return path;
    }
    snprintf(path.text, sizeof path.text, "%s/modules/samebits-%s.so", home ? home : sb_program_folder().text, name);
    return path;
}

bool sb_has_module(const char *name) {
    return access(path_of(NULL, name).text, F_OK) == 0;
}

sb_status sb_load_module(const char *name, const void **interface) {
    return sb_load_module_from(NULL, name, interface);
}

sb_status sb_load_module_from(const char *home, const char *name, const void **interface) {
    module_path path = path_of(home, name);
    if (access(path.text, F_OK) != 0)
        return SB_FAIL(SB_UNSUPPORTED, "there is no %s", path.text);
    void *library = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
    const sb_module_header *header = library ? dlsym(library, "sb_module") : NULL;
    if (!header)
        return SB_FAIL(SB_UNSUPPORTED, "%s", dlerror());
    if (!sb_equal(header->version, SB_VERSION))
        return SB_FAIL(SB_UNSUPPORTED, "%s is of samebits %s, not %s", path.text, header->version, SB_VERSION);
    *header->errors = sb_errors;
    *interface = header->interface;
    return SB_OK;
}
