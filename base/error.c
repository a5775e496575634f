#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char *own_buffer(void) {
    static _Thread_local char text[SB_ERROR_CAPACITY];
    return text;
}

sb_error_buffer *sb_errors = own_buffer;

const char *sb_last_error(void) {
    return sb_errors();
}

static void set_error(const char *format, va_list arguments) {
    char text[SB_ERROR_CAPACITY]; // an argument may point into the buffer
    vsnprintf(text, sizeof text, format, arguments);
    memcpy(sb_errors(), text, strlen(text) + 1);
}

void sb_set_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_error(format, arguments);
    va_end(arguments);
}

void sb_set_system_error(const char *format, ...) {
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    set_error(format, arguments);
    va_end(arguments);
    sb_set_error("%s: %s", sb_last_error(), strerror(number));
}
