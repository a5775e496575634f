// What engine/images/decode.c asks of each format. Private to engine/images/.
#pragma once

#include <stdbool.h>

#include "engine/images/image.h"

typedef struct {
    const uint8_t *bytes;
    int64_t length;
} sb_encoded;

// An image as its file stores it.
typedef struct {
    sb_image image; // grey, RGB, or CMYK with 255 for no ink
    int orientation;
} sb_stored_image;

// With `header_only`, these give the size and the orientation. On failure too, the image must be released.
sb_status sb_read_jpeg(sb_encoded file, bool header_only, sb_stored_image *stored) SB_MUST_USE;
sb_status sb_read_png(sb_encoded file, bool header_only, sb_stored_image *stored) SB_MUST_USE;

// Whether the libjpeg that was loaded gives the known answers. Once it has, this costs nothing.
sb_status sb_check_jpeg_library(void) SB_MUST_USE;

sb_status sb_check_image_size(int64_t rows, int64_t columns) SB_MUST_USE;
sb_status sb_allocate_pixels(sb_image *image) SB_MUST_USE;

// From 1 to 8. EXIF that is malformed or says nothing gives 1, upright, as it does in every viewer.
int sb_exif_orientation(sb_encoded exif);
#define SB_EXIF_PREFIX "Exif\0" // with its terminator
