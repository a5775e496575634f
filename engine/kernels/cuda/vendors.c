// Which of cuBLASLt's or cuDNN's kernels takes a contraction: the pinned one if it can be had; in vendor mode the
// heuristics' first that repeats and keeps to float32; in fast mode the quickest. A problem is decided once.
#include <stdlib.h>

#include "base/modules.h"
#include "base/text.h"
#include "capture/record.h"
#include "engine/kernels/cuda/cuda.h"

enum { MOST_CANDIDATES = 12, TF32_CAPABILITY = 80 };

typedef struct {
    const sb_vendor_module *module; // NULL until it is needed
    void *handle;
} library;

typedef struct {
    const library *library;
    sb_candidate candidate;
} offer;

typedef struct decision {
    struct decision *next;
    const char *key;
    offer offer; // with no plan if the kernel is exact
    sb_kernel kernel;
} decision;

struct sb_vendors {
    bool tunes;
    sb_allowance allowed;
    const char *no_tf32;  // why not, or NULL
    library libraries[2]; // for convolutions, and for products
    decision *decisions;
    sb_arena arena;
};

sb_status sb_vendors_create(sb_cuda *cuda, sb_mode mode) {
    struct sb_vendors *self = cuda->vendors = sb_allocate(1, sizeof *self);
    if (!self)
        return SB_NO_MEMORY;
    const char *override = getenv("NVIDIA_TF32_OVERRIDE");
    self->tunes = mode == SB_MODE_FAST;
    self->no_tf32 = cuda->gpu.capability < TF32_CAPABILITY ? "it uses TF32, which takes compute capability 8.0"
                    : override && sb_equal(override, "0")  ? "it uses TF32, which NVIDIA_TF32_OVERRIDE=0 forbids"
                    : mode != SB_MODE_FAST                 ? "it uses TF32, which only --mode fast allows"
                                                           : NULL;
    self->allowed = (sb_allowance){.tf32 = !self->no_tf32, .races = mode == SB_MODE_FAST};
    return SB_OK;
}

void sb_vendors_destroy(struct sb_vendors *vendors) {
    if (!vendors)
        return;
    for (decision *made = vendors->decisions; made; made = made->next)
        if (made->offer.candidate.plan)
            made->offer.library->module->discard(made->offer.candidate.plan);
    for (int i = 0; i < SB_COUNT(vendors->libraries); i++)
        if (vendors->libraries[i].module)
            vendors->libraries[i].module->close(vendors->libraries[i].handle);
    sb_arena_release(&vendors->arena);
    sb_free(vendors);
}

void sb_vendors_describe(const struct sb_vendors *vendors, sb_arena *arena, sb_entries *environment) {
    for (int i = SB_COUNT(vendors->libraries) - 1; i >= 0; i--) {
        const sb_vendor_module *module = vendors->libraries[i].module;
        if (!module)
            continue;
        sb_entries_add(arena, environment,
                       (sb_entry){sb_arena_format(arena, "%s.version", sb_vendor_module_name(i)),
                                  sb_arena_format(arena, "%zu.%zu.%zu", SB_VENDOR_VERSION_PARTS(module->version())),
                                  sb_arena_format(arena, "%s %s", SB_ROLE_KERNELS, module->name)});
    }
}

static sb_status load_library(library *self, bool products) {
    const void *interface;
    if (sb_load_module(sb_vendor_module_name(products), &interface) != SB_OK)
        return SB_FAIL(SB_UNSUPPORTED,
                       "this mode needs %s, which did not load: %s. Install it and run scripts/build, or use --mode "
                       "exact, which needs no library",
                       products ? "cuBLAS" : "cuDNN 9", sb_last_error());
    const sb_vendor_module *module = interface;
    SB_TRY(module->open(&self->handle));
    self->module = module;
    return SB_OK;
}

static sb_status add_bias(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    sb_launch sum = {SB_MAP,
                     2,
                     1,
                     {launch->out[0], sb_broadcast(launch->in[2], launch->out[0].shape)},
                     {launch->out[0]},
                     .formula = SB_FORMULA_add};
    return sb_cuda_map().run(backend, &sum, call);
}

static sb_status run(const sb_backend *backend, const sb_launch *launch, sb_call call) {
    const offer *self = call.prepared;
    call.prepared = self->candidate.plan;
    call.workspace = (char *)call.workspace + -(uintptr_t)call.workspace % SB_VENDOR_ALIGNMENT;
    SB_TRY(self->library->module->run(self->library->handle, launch, call));
    return launch->input_count == 3 && !self->library->module->adds_bias ? add_bias(backend, launch, call) : SB_OK;
}

static sb_kernel kernel_of(const offer *self) {
    const sb_candidate *candidate = &self->candidate;
    int64_t bytes = candidate->workspace_bytes ? candidate->workspace_bytes + SB_VENDOR_ALIGNMENT : 0;
    return (sb_kernel){run, bytes, {candidate->name, candidate->settings}, self};
}

static sb_status take_wish(struct sb_vendors *self, const sb_launch *launch, const sb_choice *wish, offer *taken) {
    const library *from = taken->library;
    if (!sb_starts_with(wish->name, from->module->name))
        return SB_FAIL(SB_UNSUPPORTED, "it does not run on a GPU");
    if (self->no_tf32 && sb_says_tf32(wish->settings))
        return SB_FAIL(SB_UNSUPPORTED, "%s", self->no_tf32);
    if (!self->allowed.races && sb_says_racy(wish->settings))
        return SB_FAIL(SB_UNSUPPORTED, "it is not deterministic, which only --mode fast allows");
    return from->module->rebuild(from->handle, launch, self->allowed, wish->settings, &taken->candidate);
}

static sb_status take_best(const sb_cuda *cuda, const sb_launch *launch, offer *taken) {
    const library *from = taken->library;
    sb_candidate candidates[MOST_CANDIDATES];
    int count, best = 0;
    SB_TRY(from->module->list(from->handle, launch, cuda->vendors->allowed, candidates,
                              cuda->vendors->tunes ? MOST_CANDIDATES : 1, &count));
    offer offers[MOST_CANDIDATES];
    sb_kernel kernels[MOST_CANDIDATES];
    for (int i = 0; i < count; i++) {
        offers[i] = (offer){from, candidates[i]};
        kernels[i] = kernel_of(&offers[i]);
    }
    sb_status status = count > 1 ? sb_cuda_autotune(cuda, launch, kernels, count, &best) : SB_OK;
    for (int i = 0; i < count; i++) {
        if (status == SB_OK && i == best)
            taken->candidate = candidates[i];
        else
            from->module->discard(candidates[i].plan);
    }
    return status;
}

static sb_status decide(const sb_cuda *cuda, const sb_launch *launch, const sb_choice *wish, decision *made) {
    struct sb_vendors *self = cuda->vendors;
    library *from = &self->libraries[launch->primitive == SB_PRODUCT];
    if (!from->module)
        SB_TRY(load_library(from, launch->primitive == SB_PRODUCT));
    made->offer.library = from;

    const char *remark = NULL;
    sb_status status = wish ? take_wish(self, launch, wish, &made->offer) : SB_UNSUPPORTED;
    if (status == SB_UNSUPPORTED) {
        remark = wish ? sb_arena_copy(&self->arena, sb_last_error()) : NULL;
        status = take_best(cuda, launch, &made->offer);
    }
    if (status != SB_OK && status != SB_UNSUPPORTED)
        return status;
    made->kernel = status == SB_OK ? kernel_of(&made->offer) : sb_cuda_contraction(cuda, launch, NULL);
    made->kernel.remark = remark || status == SB_OK ? remark : sb_arena_copy(&self->arena, sb_last_error());
    return sb_arena_status(&self->arena);
}

sb_status sb_vendors_choose(const sb_cuda *cuda, const sb_launch *launch, const sb_choice *wish, sb_kernel *kernel) {
    if (wish && sb_names_exact_kernel(wish->name)) {
        *kernel = sb_cuda_contraction(cuda, launch, wish);
        return SB_OK;
    }
    struct sb_vendors *self = cuda->vendors;
    const char *key = sb_arena_format(&self->arena, "%s %s %s", sb_problem_text(&self->arena, launch),
                                      wish ? wish->name : "", wish ? wish->settings : "");
    decision *made = self->decisions;
    while (made && !sb_equal(made->key, key))
        made = made->next;
    if (!made) {
        made = sb_arena_allocate(&self->arena, 1, sizeof *made);
        if (!made || self->arena.failed)
            return SB_NO_MEMORY;
        *made = (decision){.next = self->decisions, .key = ""}; // listed now, so that its plan is discarded in any case
        self->decisions = made;
        SB_TRY(decide(cuda, launch, wish, made));
        made->key = key;
    }
    *kernel = made->kernel;
    return SB_OK;
}
