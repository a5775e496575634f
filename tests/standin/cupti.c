// A double of CUPTI's callback API, built from the real headers, and of a driver that reports its launches to it.
#include <stddef.h>
#include <string.h>

#include <cupti.h>

#include "python/native/cupti.h"

#define SAME_PLACE(ours, theirs) (offsetof(sb_cupti_call, ours) == offsetof(CUpti_CallbackData, theirs))
_Static_assert(SAME_PLACE(site, callbackSite) && SAME_PLACE(result, functionReturnValue) &&
                   SAME_PLACE(symbol, symbolName) && sizeof(CUpti_ApiCallbackSite) == sizeof(int),
               "CUpti_CallbackData has changed");
_Static_assert((int)SB_CUPTI_DRIVER_DOMAIN == CUPTI_CB_DOMAIN_DRIVER_API && (int)SB_CUPTI_EXIT == CUPTI_API_EXIT &&
                   (int)SB_CUPTI_TAKEN == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED,
               "CUPTI's constants have changed");
#define CHECK_NUMBER(name, number) _Static_assert(CUPTI_DRIVER_TRACE_CBID_##name == (number), #name " has changed");
SB_CUPTI_LAUNCHES(CHECK_NUMBER)

struct CUpti_Subscriber_st {
    CUpti_CallbackFunc callback;
    void *context;
    char enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];
};

static struct CUpti_Subscriber_st only;

// For tests to set: the first number of a driver's call that this CUPTI does not know, and an error for subscribers.
int double_first_unknown = CUPTI_DRIVER_TRACE_CBID_SIZE;
int double_error = CUPTI_SUCCESS;

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback, void *userdata) {
    if (double_error || only.callback)
        return double_error ? (CUptiResult)double_error : CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    only = (struct CUpti_Subscriber_st){callback, userdata};
    *subscriber = &only;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
    if (subscriber != &only || !only.callback)
        return CUPTI_ERROR_INVALID_PARAMETER;
    memset(&only, 0, sizeof only);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain,
                                CUpti_CallbackId cbid) {
    if (subscriber != &only || domain != CUPTI_CB_DOMAIN_DRIVER_API || cbid >= (CUpti_CallbackId)double_first_unknown)
        return CUPTI_ERROR_INVALID_PARAMETER;
    only.enabled[cbid] = (char)enable;
    return CUPTI_SUCCESS;
}

int double_is_taken(void) {
    return only.callback != NULL;
}

// By cuLaunchKernel, or cuLaunchKernelEx.
void double_launch(const char *name, int extended, CUresult result) {
    CUpti_CallbackId number =
        extended ? CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx : CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;
    if (!only.enabled[number])
        return;
    CUpti_CallbackData call = {.callbackSite = CUPTI_API_ENTER, .functionName = "cuLaunchKernel", .symbolName = name};
    only.callback(only.context, CUPTI_CB_DOMAIN_DRIVER_API, number, &call);
    call.callbackSite = CUPTI_API_EXIT;
    call.functionReturnValue = &result;
    only.callback(only.context, CUPTI_CB_DOMAIN_DRIVER_API, number, &call);
}
