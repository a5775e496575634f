// What must hold on every CPU, so these also run on Arm and with libjpeg's SIMD off. tests/cli/test_images.py has
// Pillow.
#include <math.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

#include "base/hash_index.h"
#include "engine/images/image.h"
#include "engine/images/jpeg_range.h"
#include "tests/c/support.h"

static sb_arena arena;

static int forget(void **state) {
    (void)state;
    sb_arena_release(&arena);
    return 0;
}

static int64_t size_of(const sb_image *image) {
    return image->rows * image->columns * image->channels;
}

static sb_image blank(int64_t rows, int64_t columns, int64_t channels) {
    return (sb_image){allocate(&arena, rows * columns, (size_t)channels), rows, columns, channels};
}

static sb_image noise(int64_t rows, int64_t columns, int64_t channels) {
    sb_image image = blank(rows, columns, channels);
    for (int64_t i = 0; i < size_of(&image); i++)
        image.pixels[i] = (uint8_t)random_bits();
    return image;
}

typedef struct {
    J_COLOR_SPACE given, stored;
    int channels, across, down; // the last two are the luma's sampling factors
    bool progressive;
} jpeg_kind;

static sb_text make_jpeg(jpeg_kind kind) {
    sb_image image = noise(21, 45, kind.channels);
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *bytes = NULL;
    unsigned long length = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &bytes, &length);
    jpeg.image_height = (JDIMENSION)image.rows;
    jpeg.image_width = (JDIMENSION)image.columns;
    jpeg.input_components = kind.channels;
    jpeg.in_color_space = kind.given;
    jpeg_set_defaults(&jpeg);
    jpeg_set_colorspace(&jpeg, kind.stored);
    jpeg.comp_info->h_samp_factor = kind.across;
    jpeg.comp_info->v_samp_factor = kind.down;
    jpeg.restart_in_rows = 1;
    if (kind.progressive)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    for (JSAMPROW row = image.pixels; jpeg.next_scanline < jpeg.image_height; row += image.columns * image.channels)
        jpeg_write_scanlines(&jpeg, &row, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    sb_text file = {0};
    sb_text_append(&file, bytes, length);
    free(bytes);
    return file;
}

static void append_bytes(png_structp png, png_bytep bytes, size_t length) {
    sb_text_append(png_get_io_ptr(png), bytes, length);
}

// Interlaced, with alpha and 16 bits: the image's 8 channels are the bytes of its 4.
static sb_text make_png(const sb_image *image) {
    sb_text file = {0};
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, &file, append_bytes, NULL);
    png_set_IHDR(png, info, (png_uint_32)image->columns, (png_uint_32)image->rows, 16, PNG_COLOR_TYPE_RGB_ALPHA,
                 PNG_INTERLACE_ADAM7, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    for (int64_t i = 0, passes = png_set_interlace_handling(png); i < passes * image->rows; i++)
        png_write_row(png, image->pixels + i % image->rows * image->columns * image->channels);
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    return file;
}

static const jpeg_kind kinds[] = {{JCS_RGB, JCS_YCbCr, 3, 2, 2}, {JCS_RGB, JCS_YCbCr, 3, 2, 2, true},
                                  {JCS_RGB, JCS_YCbCr, 3, 1, 1}, {JCS_RGB, JCS_YCbCr, 3, 2, 1},
                                  {JCS_RGB, JCS_YCbCr, 3, 1, 2}, {JCS_RGB, JCS_YCbCr, 3, 4, 1},
                                  {JCS_RGB, JCS_RGB, 3, 1, 1},   {JCS_CMYK, JCS_CMYK, 4, 1, 1},
                                  {JCS_CMYK, JCS_YCCK, 4, 2, 2}, {JCS_GRAYSCALE, JCS_GRAYSCALE, 1, 1, 1}};

TEST(jpegs_of_every_kind_give_the_pinned_pixels) {
    reseed(1);
    uint64_t hash = 0;
    for (int i = 0; i < SB_COUNT(kinds); i++) {
        sb_text file = make_jpeg(kinds[i]);
        sb_image image;
        OK(sb_image_decode(file.bytes, file.length, 3, &image));
        hash = sb_hash_text(hash, (const char *)image.pixels, (size_t)size_of(&image));
        sb_image_release(&image);
        sb_text_release(&file);
    }
    assert_int_equal(hash, 0x693B91170B0F87C1);
}

TEST(an_interlaced_png_of_16_bits_gives_its_high_bytes_without_alpha) {
    sb_image given = noise(9, 11, 8), image;
    sb_text file = make_png(&given);
    OK(sb_image_decode(file.bytes, file.length, 3, &image));
    assert_int_equal(size_of(&image), 9 * 11 * 3);
    for (int64_t i = 0; i < size_of(&image); i++)
        assert_int_equal(image.pixels[i], given.pixels[i / 3 * 8 + i % 3 * 2]);
    sb_image_release(&image);
    sb_text_release(&file);
}

TEST(a_file_cut_short_is_refused_unless_it_lacks_only_its_end_marker) {
    sb_image given = noise(5, 5, 8), whole, image;
    sb_text files[] = {make_jpeg(kinds[0]), make_jpeg(kinds[1]), make_png(&given)};
    for (int i = 0; i < SB_COUNT(files); i++) {
        OK(sb_image_decode(files[i].bytes, files[i].length, 3, &whole));
        for (int64_t length = 0, rows, columns; length < files[i].length; length++) {
            int64_t lacking = files[i].length - length;
            sb_status expected = (i < 2 ? lacking <= 2 : lacking == 12) ? SB_OK : SB_INVALID;
            CHECK(sb_image_decode(files[i].bytes, length, 3, &image) == expected &&
                      sb_image_measure(files[i].bytes, length, &rows, &columns) == expected,
                  "file %d without %lld bytes", i, (long long)lacking);
            assert_true(expected == SB_OK ? memcmp(image.pixels, whole.pixels, (size_t)size_of(&whole)) == 0
                                          : !image.pixels);
            sb_image_release(&image);
        }
        sb_image_release(&whole);
        sb_text_release(&files[i]);
    }
}

TEST(a_block_is_in_range_as_far_as_its_inverse_dct_is) {
    int inside = 0, trials = 600;
    for (int trial = 0; trial < trials; trial++) {
        int16_t block[64] = {0};
        uint16_t steps[64];
        for (int i = 0; i < 64; i++)
            steps[i] = (uint16_t)random_between(1, trial % 2 ? 100 : 400);
        for (int i = 0; i < 12; i++) {
            int64_t at = random_between(0, 63);
            block[at] = (int16_t)(random_between(-1000, 1000) / steps[at]);
        }
        double furthest = 0;
        for (int place = 0; place < 64; place++) {
            double value = 0;
            for (int i = 0, y = place / 8, x = place % 8; i < 64; i++) {
                int v = i / 8, u = i % 8;
                if (block[i] != 0)
                    value += block[i] * steps[i] * (u ? cos((2 * x + 1) * u * M_PI / 16) : M_SQRT1_2) *
                             (v ? cos((2 * y + 1) * v * M_PI / 16) : M_SQRT1_2) / 4;
            }
            furthest = fmax(furthest, fabs(value));
        }
        bool is_inside = sb_jpeg_blocks_in_range(block, 1, steps);
        CHECK(is_inside ? furthest < 500.1 : furthest > 499.9, "a block that reaches %.1f is misjudged", furthest);
        inside += is_inside;
    }
    assert_in_range(inside, trials / 5, trials * 4 / 5);
}

// docs/numerics.md's sum, with the weights from doubles.
static uint8_t filter(const uint8_t *pixels, int64_t stride, int64_t inputs, int64_t outputs, int64_t output) {
    double scale = (double)inputs / (double)outputs, total = 0, sum = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t i = 0; i < inputs; i++) {
            double weight = fmax(1 - fabs((double)i + 0.5 - ((double)output + 0.5) * scale) / fmax(scale, 1), 0);
            if (pass == 0)
                total += weight;
            else
                sum += round(weight / total * 0x1p22) * pixels[i * stride];
        }
    }
    return (uint8_t)fmin(round(sum / 0x1p22), 255);
}

static void expect_filtered(const sb_image *source, sb_rectangle part, int64_t rows, int64_t columns) {
    int64_t channels = source->channels, width = columns * channels;
    sb_image halfway = blank(part.rows, columns, channels), target = blank(rows, columns, channels);
    OK(sb_image_resize(source, part, &target));
    for (int64_t i = 0; i < size_of(&halfway); i++)
        halfway.pixels[i] =
            filter(source->pixels + ((part.top + i / width) * source->columns + part.left) * channels + i % channels,
                   channels, part.columns, columns, i % width / channels);
    for (int64_t i = 0; i < size_of(&target); i++)
        assert_int_equal(target.pixels[i], filter(halfway.pixels + i % width, width, part.rows, rows, i / width));
}

TEST(a_resize_follows_its_rule) {
    for (int trial = 0; trial < 100; trial++) {
        sb_rectangle part = {trial % 3, trial % 2, random_between(1, 30), random_between(1, 30)};
        sb_image source = noise(part.top + part.rows, part.left + part.columns + trial % 4, ONE_OF(1, 3));
        expect_filtered(&source, part, random_between(1, 20), random_between(1, 20));
    }
    sb_image white = blank(1, 40000, 1);
    memset(white.pixels, UINT8_MAX, 40000);
    for (int64_t columns = 39990; columns <= 40000; columns++)
        expect_filtered(&white, (sb_rectangle){0, 0, 1, columns}, 1, 1);
    FAILS_WITH(sb_image_resize(&white, (sb_rectangle){0, 1, 1, 40000}, &white), "no part of");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jpegs_of_every_kind_give_the_pinned_pixels),
        cmocka_unit_test(an_interlaced_png_of_16_bits_gives_its_high_bytes_without_alpha),
        cmocka_unit_test(a_file_cut_short_is_refused_unless_it_lacks_only_its_end_marker),
        cmocka_unit_test(a_block_is_in_range_as_far_as_its_inverse_dct_is),
        cmocka_unit_test(a_resize_follows_its_rule),
    };
    return cmocka_run_group_tests(tests, NULL, forget);
}
