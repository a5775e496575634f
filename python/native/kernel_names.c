// The callback is in C because it runs inside the driver, where waiting for Python's lock could deadlock.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "base/modules.h"
#include "base/text.h"
#include "python/native/cupti.h"
#include "python/native/library.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; // for these three
static sb_cupti cupti;
static void *subscriber;
static int watchers;

static _Thread_local bool watching;
static _Thread_local sb_text names;

static void note_launch(void *context, int domain, uint32_t number, const void *data) {
    (void)context;
    (void)number;
    const sb_cupti_call *call = data;
    if (watching && domain == SB_CUPTI_DRIVER_DOMAIN && call->site == SB_CUPTI_EXIT && call->symbol &&
        (!call->result || *call->result == 0))
        sb_text_format(&names, "%s\n", call->symbol);
}

static sb_status subscribe(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library || !sb_find_function(library, "cuptiSubscribe", &cupti.subscribe) ||
        !sb_find_function(library, "cuptiEnableCallback", &cupti.enable) ||
        !sb_find_function(library, "cuptiUnsubscribe", &cupti.unsubscribe))
        return SB_FAIL(SB_UNSUPPORTED, "CUPTI did not load");
    int error = cupti.subscribe(&subscriber, note_launch, NULL);
    if (error == SB_CUPTI_TAKEN)
        return SB_FAIL(SB_SYSTEM, "a profiler or debugger was using CUPTI");
    if (error)
        return SB_FAIL(SB_UNSUPPORTED, "CUPTI failed with error %d", error);

#define NUMBER(name, number) number,
    static const uint32_t launches[] = {SB_CUPTI_LAUNCHES(NUMBER)};
    error = cupti.enable(1, subscriber, SB_CUPTI_DRIVER_DOMAIN, launches[0]);
    for (int i = 1; !error && i < SB_COUNT(launches); i++) // an older CUPTI refuses those that it does not know
        cupti.enable(1, subscriber, SB_CUPTI_DRIVER_DOMAIN, launches[i]);
    if (!error)
        return SB_OK;
    cupti.unsubscribe(subscriber);
    return SB_FAIL(SB_UNSUPPORTED, "CUPTI failed with error %d", error);
}

sb_status sb_library_start_watching(const char *cupti_path) {
    pthread_mutex_lock(&mutex);
    sb_status status = watchers > 0 ? SB_OK : subscribe(cupti_path);
    if (status == SB_OK && !watching) { // it still is, if Ctrl-C came before the call to stop
        watching = true;
        watchers++;
    }
    pthread_mutex_unlock(&mutex);
    return status;
}

char *sb_library_stop_watching(void) {
    pthread_mutex_lock(&mutex);
    if (watching && --watchers == 0)
        cupti.unsubscribe(subscriber);
    watching = false;
    pthread_mutex_unlock(&mutex);
    char *copy = sb_text_status(&names) == SB_OK ? strdup(sb_text_string(&names)) : NULL;
    sb_text_release(&names);
    return copy;
}

void sb_library_free(void *memory) {
    free(memory);
}
