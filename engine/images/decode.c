// From a file's bytes to upright grey or RGB pixels, whatever the format.
#include <string.h>

#include "base/integers.h"
#include "base/memory.h"
#include "engine/images/codecs.h"

static sb_status read_known_jpeg(sb_encoded file, bool header_only, sb_stored_image *stored) {
    SB_TRY(sb_check_jpeg_library());
    return sb_read_jpeg(file, header_only, stored);
}

// Extensions lie, so the first bytes decide.
static const struct {
    const char *name;
    int offset;
    const char *signature;
    sb_status (*read)(sb_encoded file, bool header_only, sb_stored_image *stored);
} formats[] = {
    {"JPEG", 0, "\xFF\xD8\xFF", read_known_jpeg},
    {"PNG", 0, "\x89PNG\r\n\x1A\n", sb_read_png},
    // What else turns up under their extensions.
    {"GIF", 0, "GIF8"},
    {"WebP", 8, "WEBP"},
    {"BMP", 0, "BM"},
    {"TIFF", 0, "II*"},
    {"HEIC or AVIF", 4, "ftyp"},
    {"HTML or XML", 0, "<"},
    {"Git LFS pointer", 0, "version http"},
};

static bool has_at(sb_encoded file, int64_t offset, const char *signature) {
    size_t length = strlen(signature);
    return offset >= 0 && offset + (int64_t)length <= file.length &&
           memcmp(file.bytes + offset, signature, length) == 0;
}

static sb_status find_format(sb_encoded file, int *format) {
    for (int i = 0; i < SB_COUNT(formats); i++) {
        if (!has_at(file, formats[i].offset, formats[i].signature))
            continue;
        *format = i;
        if (formats[i].read)
            return SB_OK;
        return SB_FAIL(SB_INVALID, "the file's format is %s, and only JPEG and PNG are read", formats[i].name);
    }
    return SB_FAIL(SB_INVALID, "%s", file.length == 0 ? "the file is empty" : "the file is neither JPEG nor PNG");
}

static sb_status read_stored(sb_encoded file, bool header_only, sb_stored_image *stored) {
    int format;
    SB_TRY(find_format(file, &format));
    return formats[format].read(file, header_only, stored);
}

sb_status sb_image_check_start(const void *bytes, int64_t length) {
    sb_encoded start = {bytes, length};
    int format;
    SB_TRY(find_format(start, &format));
    sb_stored_image stored = {0};
    sb_status status = formats[format].read(start, true, &stored); // which fails too if the header goes on
    return status == SB_OK ? SB_OK : sb_check_image_size(stored.image.rows, stored.image.columns);
}

sb_status sb_check_image_size(int64_t rows, int64_t columns) {
    if (rows <= SB_MOST_IMAGE_SIDE && columns <= SB_MOST_IMAGE_SIDE && rows * columns <= SB_MOST_IMAGE_PIXELS)
        return SB_OK;
    return SB_FAIL(SB_INVALID, "the image has %lld x %lld pixels; the limit is %d a side and %d in all",
                   (long long)columns, (long long)rows, SB_MOST_IMAGE_SIDE, SB_MOST_IMAGE_PIXELS);
}

sb_status sb_allocate_pixels(sb_image *image) {
    image->pixels = sb_allocate(image->rows * image->columns, (size_t)image->channels);
    return image->pixels ? SB_OK : SB_NO_MEMORY;
}

void sb_image_release(sb_image *image) {
    sb_free(image->pixels);
    *image = (sb_image){0};
}

// Pillow's formulas. Both work in place, since a pixel shrinks.
static void cmyk_to_rgb(sb_image *image) {
    const uint8_t *from = image->pixels;
    uint8_t *to = image->pixels;
    for (int64_t left = image->rows * image->columns; left > 0; left--, from += 4)
        for (int channel = 0, white = from[3]; channel < 3; channel++)
            *to++ = (uint8_t)((from[channel] * white + 127) / 255);
    image->channels = 3;
}

static void rgb_to_grey(sb_image *image) {
    const uint8_t *from = image->pixels;
    uint8_t *to = image->pixels;
    for (int64_t left = image->rows * image->columns; left > 0; left--, from += 3)
        *to++ = (uint8_t)((19595 * from[0] + 38470 * from[1] + 7471 * from[2] + 32768) >> 16);
    image->channels = 1;
}

// How each orientation walks the stored image: whether upright rows are its columns, and which of its axes are
// walked backwards.
static const struct {
    bool transposed, rows_reversed, columns_reversed;
} walks[] = {
    [1] = {false, false, false}, [2] = {false, false, true}, [3] = {false, true, true}, [4] = {false, true, false},
    [5] = {true, false, false},  [6] = {true, true, false},  [7] = {true, true, true},  [8] = {true, false, true},
};

static sb_image upright_shape(const sb_stored_image *stored, int64_t channels) {
    const sb_image *image = &stored->image;
    return walks[stored->orientation].transposed ? (sb_image){NULL, image->columns, image->rows, channels}
                                                 : (sb_image){NULL, image->rows, image->columns, channels};
}

// Also spreads grey over three channels.
static void copy_upright(const sb_stored_image *stored, sb_image to) {
    enum { BAND = 64 }; // of columns, so that a transposed walk finds the stored rows still in the cache
    sb_image from = stored->image;
    int64_t down = from.columns * from.channels, across = from.channels, next_channel = from.channels > 1;
    if (walks[stored->orientation].rows_reversed) {
        from.pixels += (from.rows - 1) * down;
        down = -down;
    }
    if (walks[stored->orientation].columns_reversed) {
        from.pixels += (from.columns - 1) * across;
        across = -across;
    }
    bool transposed = walks[stored->orientation].transposed;
    int64_t next_row = transposed ? across : down, next_column = transposed ? down : across;
    int64_t band = transposed ? BAND : to.columns;
    for (int64_t first = 0; first < to.columns; first += band) {
        for (int64_t row = 0; row < to.rows; row++) {
            uint8_t *out = to.pixels + (row * to.columns + first) * to.channels;
            for (int64_t column = first; column < sb_min(first + band, to.columns); column++) {
                const uint8_t *pixel = from.pixels + row * next_row + column * next_column;
                *out++ = pixel[0];
                if (to.channels == 3) {
                    *out++ = pixel[next_channel];
                    *out++ = pixel[2 * next_channel];
                }
            }
        }
    }
}

static sb_status convert(sb_stored_image *stored, int64_t channels, sb_image *image) {
    if (stored->image.channels == 4)
        cmyk_to_rgb(&stored->image);
    if (stored->image.channels > channels)
        rgb_to_grey(&stored->image);
    if (stored->orientation == 1 && stored->image.channels == channels) {
        *image = stored->image;
        stored->image.pixels = NULL;
        return SB_OK;
    }
    sb_image upright = upright_shape(stored, channels);
    SB_TRY(sb_allocate_pixels(&upright));
    copy_upright(stored, upright);
    *image = upright;
    return SB_OK;
}

sb_status sb_image_decode(const void *bytes, int64_t length, int64_t channels, sb_image *image) {
    *image = (sb_image){0};
    if (channels != 1 && channels != 3)
        return SB_FAIL(SB_INVALID, "an image is decoded to 1 or 3 channels, not %lld", (long long)channels);
    sb_stored_image stored = {0};
    sb_status status = read_stored((sb_encoded){bytes, length}, false, &stored);
    if (status == SB_OK)
        status = convert(&stored, channels, image);
    sb_image_release(&stored.image);
    return status;
}

sb_status sb_image_measure(const void *bytes, int64_t length, int64_t *rows, int64_t *columns) {
    sb_encoded file = {bytes, length};
    bool has_end = has_at(file, length - 2, "\xFF\xD9") || has_at(file, length - 8, "IEND");
    sb_stored_image stored = {0};
    sb_status status = read_stored(file, has_end, &stored);
    sb_image upright = upright_shape(&stored, 0);
    *rows = upright.rows;
    *columns = upright.columns;
    sb_image_release(&stored.image);
    return status;
}
