// Photos: decoding JPEG and PNG, and resizing, with the same bits on every machine (docs/numerics.md has the rules).
// Every function may run on several threads at once. Errors do not name the file, which the caller knows.
#pragma once

#include <stdint.h>

#include "base/entries.h"

typedef struct {
    uint8_t *pixels; // dense [row, column, channel]
    int64_t rows, columns, channels;
} sb_image;

typedef struct {
    int64_t top, left, rows, columns;
} sb_rectangle;

// A larger image is refused by its header, before anything is allocated.
enum { SB_MOST_IMAGE_SIDE = 65500, SB_MOST_IMAGE_PIXELS = 1 << 28 };

// Refuses a file of another format, or with too many pixels, if its first bytes show that.
sb_status sb_image_check_start(const void *bytes, int64_t length) SB_MUST_USE;

// The size that decoding the same whole file gives. Only a file that does not end as its format should is decoded for
// that, so this is quick, and yet refuses one that is truncated.
sb_status sb_image_measure(const void *bytes, int64_t length, int64_t *rows, int64_t *columns) SB_MUST_USE;

// To 1 channel (grey) or 3 (RGB), turned upright by its EXIF orientation. A damaged or truncated file is SB_INVALID.
// On success the image must be released; on failure it is empty.
sb_status sb_image_decode(const void *bytes, int64_t length, int64_t channels, sb_image *image) SB_MUST_USE;
void sb_image_release(sb_image *image);

// Fills `target`, whose pixels and size are the caller's and whose channels are the source's, with that part of the
// source, resized bilinearly with antialiasing. Pixels outside the part play no role, as if it were cropped first.
sb_status sb_image_resize(const sb_image *source, sb_rectangle part, const sb_image *target) SB_MUST_USE;

void sb_describe_image_libraries(sb_arena *arena, sb_entries *environment);
