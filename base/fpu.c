#include "base/fpu.h"

#if defined(__x86_64__)

#include <xmmintrin.h>

enum { IEEE_DEFAULT = 0x1F80 }; // every exception masked, nothing else set

static sb_fpu_state read_state(void) {
    return _mm_getcsr();
}

static void write_state(sb_fpu_state state) {
    _mm_setcsr((unsigned)state);
}

#elif defined(__aarch64__)

enum { IEEE_DEFAULT = 0 };

static sb_fpu_state read_state(void) {
    sb_fpu_state state;
    __asm__ volatile("mrs %0, fpcr" : "=r"(state));
    return state;
}

static void write_state(sb_fpu_state state) {
    __asm__ volatile("msr fpcr, %0" : : "r"(state) : "memory");
}

#else
#error "samebits runs on x86-64 and 64-bit Arm"
#endif

sb_fpu_state sb_fpu_enter(void) {
    sb_fpu_state found = read_state();
    write_state(IEEE_DEFAULT);
    return found;
}

void sb_fpu_leave(sb_fpu_state found) {
    write_state(found);
}
