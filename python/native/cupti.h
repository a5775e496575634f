// What we use of CUPTI's callback API, so that the library builds without its headers. Unlike the activity API's
// records, none of this carries a version. tests/standin/cupti.c holds it to the real headers.
#pragma once

#include <stdint.h>

enum { SB_CUPTI_DRIVER_DOMAIN = 1, SB_CUPTI_EXIT = 1, SB_CUPTI_TAKEN = 39 };

// The driver's calls that launch a kernel, and their numbers. The runtime's launches pass through them.
#define SB_CUPTI_LAUNCHES(X)                                                                                           \
    X(cuLaunchKernel, 307)                                                                                             \
    X(cuLaunchKernel_ptsz, 442)                                                                                        \
    X(cuLaunchCooperativeKernel, 477)                                                                                  \
    X(cuLaunchCooperativeKernel_ptsz, 478)                                                                             \
    X(cuLaunchKernelEx, 652)                                                                                           \
    X(cuLaunchKernelEx_ptsz, 653)

// The start of CUpti_CallbackData.
typedef struct {
    int site;
    const char *function;
    const void *parameters;
    const int *result;
    const char *symbol;
} sb_cupti_call;

typedef void sb_cupti_callback(void *context, int domain, uint32_t number, const void *call);

typedef struct {
    int (*subscribe)(void **subscriber, sb_cupti_callback *callback, void *context);
    int (*enable)(uint32_t enable, void *subscriber, int domain, uint32_t number);
    int (*unsubscribe)(void *subscriber);
} sb_cupti;
