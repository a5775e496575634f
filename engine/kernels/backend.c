#include "engine/kernels/backend.h"

void sb_backend_destroy(sb_backend *backend) {
    if (backend)
        backend->destroy(backend);
}

sb_status sb_launch_once(const sb_backend *backend, const sb_launch *launch) {
    SB_TRY(sb_launch_check(launch));
    sb_kernel kernel = backend->choose(backend, launch);
    void *workspace = sb_allocate(kernel.workspace_bytes, 1);
    if (!workspace)
        return SB_NO_MEMORY;
    sb_status status = kernel.run(backend, launch, (sb_call){.workspace = workspace});
    sb_free(workspace);
    return status;
}
