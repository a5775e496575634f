#include "engine/kernels/backend.h"

const char *const sb_mode_names[] = {"exact", "vendor", "fast", NULL};

void sb_backend_destroy(sb_backend *backend) {
    if (backend)
        backend->destroy(backend);
}
