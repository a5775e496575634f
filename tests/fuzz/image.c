// JPEG and PNG: our checks around the decoders, orientation, conversion and resizing.
#include <zlib.h>

#include "engine/images/codecs.h"
#include "tests/fuzz/target.h"

enum { MOST_PIXELS = 1 << 14, SIGNATURE_BYTES = 8, FRAME_BYTES = 12, ROWS = 3, COLUMNS = 5 };

// So that libpng looks at chunks that were changed.
static void mend_checksums(uint8_t *png, size_t length) {
    for (size_t at = SIGNATURE_BYTES, size; at + FRAME_BYTES <= length; at += FRAME_BYTES + size) {
        size = (size_t)png[at] << 24 | png[at + 1] << 16 | png[at + 2] << 8 | png[at + 3];
        if (size > length - at - FRAME_BYTES)
            return;
        uLong checksum = crc32(0, png + at + 4, (uInt)size + 4);
        for (int i = 0; i < 4; i++)
            png[at + 8 + size + (size_t)i] = (uint8_t)(checksum >> (24 - 8 * i));
    }
}

static bool is_large(sb_encoded file) {
    sb_stored_image header = {0};
    bool is_read = sb_read_png(file, true, &header) == SB_OK || sb_read_jpeg(file, true, &header) == SB_OK;
    return is_read && header.image.rows * header.image.columns > MOST_PIXELS;
}

static void decode(sb_encoded file) {
    int64_t rows, columns;
    bool is_measured = ACCEPTS(sb_image_measure(file.bytes, file.length, &rows, &columns));
    for (int64_t channels = 1; channels <= 3; channels += 2) {
        sb_image image;
        if (!ACCEPTS(sb_image_decode(file.bytes, file.length, channels, &image)))
            return;
        REQUIRE(is_measured && image.rows == rows && image.columns == columns && image.channels == channels);
        uint8_t pixels[ROWS * COLUMNS * 3];
        MUST(
            sb_image_resize(&image, (sb_rectangle){0, 0, rows, columns}, &(sb_image){pixels, ROWS, COLUMNS, channels}));
        sb_image_release(&image);
    }
}

static void run(fuzz_input input) {
    uint8_t *copy = sb_allocate((int64_t)input.length, 1);
    REQUIRE(copy);
    memcpy(copy, input.bytes, input.length);
    if (input.length > 0 && copy[0] == 0x89)
        mend_checksums(copy, input.length);
    sb_encoded file = {copy, (int64_t)input.length};
    if (!is_large(file))
        decode(file);
    sb_free(copy);
}

const fuzz_target fuzz_image = {"image", run};
