// PNG, by libpng. It leaves by longjmp, so all that outlives a failure is in the `decoder`.
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "engine/images/codecs.h"

enum {
    SIGNATURE_BYTES = 8,
    CHUNK_HEAD_BYTES = 8,
    CHUNK_FRAME_BYTES = 12,
    MOST_COMPRESSION = 1032 /* deflate's limit */
};

typedef struct {
    png_structp png;
    png_infop info;
    sb_encoded unread;
    sb_status failure;
    bool is_out_of_memory;
} decoder;

static void give_up(png_structp png, png_const_charp message) {
    decoder *self = png_get_error_ptr(png);
    self->failure = self->is_out_of_memory ? SB_FAIL_MEMORY() : SB_FAIL(SB_INVALID, "the PNG is damaged (%s)", message);
    png_longjmp(png, 1);
}

// Damage fails a chunk's checksum, which is an error. Warnings are about what a careless encoder wrote.
static void ignore_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

static void *allocate(png_structp png, png_alloc_size_t bytes) {
    void *memory = malloc(bytes);
    ((decoder *)png_get_mem_ptr(png))->is_out_of_memory |= !memory;
    return memory;
}

static void take_bytes(png_structp png, png_bytep to, size_t length) {
    decoder *self = png_get_io_ptr(png);
    if ((int64_t)length > self->unread.length) {
        self->failure = SB_FAIL(SB_INVALID, "the PNG is truncated");
        png_longjmp(png, 1);
    }
    memcpy(to, self->unread.bytes, length);
    self->unread.bytes += length;
    self->unread.length -= (int64_t)length;
}

// The chunk may follow the pixels, where libpng finds it only by decoding them.
static sb_encoded find_exif(sb_encoded file) {
    for (int64_t at = SIGNATURE_BYTES; at + CHUNK_FRAME_BYTES <= file.length;) {
        const uint8_t *chunk = file.bytes + at;
        int64_t length = png_get_uint_32(chunk);
        at += CHUNK_FRAME_BYTES + length;
        if (at > file.length || memcmp(chunk + 4, "IEND", 4) == 0)
            break;
        if (memcmp(chunk + 4, "eXIf", 4) == 0)
            return (sb_encoded){chunk + CHUNK_HEAD_BYTES, length};
    }
    return (sb_encoded){0};
}

static sb_status read_header(decoder *self, sb_stored_image *stored) {
    png_structp png = self->png;
    stored->orientation = sb_exif_orientation(find_exif(self->unread));
    png_set_read_fn(png, self, take_bytes);
    png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1); // gamma, profiles, text: all but the pixels
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);         // ours has the clearer message
    png_read_info(png, self->info);
    stored->image = (sb_image){NULL, png_get_image_height(png, self->info), png_get_image_width(png, self->info),
                               png_get_color_type(png, self->info) & PNG_COLOR_MASK_COLOR ? 3 : 1};
    return sb_check_image_size(stored->image.rows, stored->image.columns);
}

static sb_status read_pixels(const decoder *self, sb_image *image) {
    png_structp png = self->png;
    // Before memory is taken on the header's word.
    if ((int64_t)png_get_rowbytes(png, self->info) * image->rows > self->unread.length * MOST_COMPRESSION)
        return SB_FAIL(SB_INVALID, "the PNG is truncated");
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, self->info);
    int64_t row_bytes = image->columns * image->channels;
    if ((int64_t)png_get_rowbytes(png, self->info) != row_bytes)
        return SB_FAIL(SB_UNSUPPORTED, "libpng does not convert this PNG to 8 bits a channel");
    SB_TRY(sb_allocate_pixels(image));
    for (int pass = 0; pass < passes; pass++)
        for (int64_t row = 0; row < image->rows; row++)
            png_read_row(png, image->pixels + row * row_bytes, NULL);
    if (self->unread.length > 0) // the pixels have passed their checksums, so the end chunk may be missing
        png_read_end(png, NULL);
    return SB_OK;
}

static sb_status read_guarded(decoder *self, bool header_only, sb_stored_image *stored) {
    if (setjmp(png_jmpbuf(self->png)))
        return self->failure;
    SB_TRY(read_header(self, stored));
    return header_only ? SB_OK : read_pixels(self, &stored->image);
}

sb_status sb_read_png(sb_encoded file, bool header_only, sb_stored_image *stored) {
    decoder self = {.unread = file};
    self.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &self, give_up, ignore_warning, &self, allocate, NULL);
    self.info = self.png ? png_create_info_struct(self.png) : NULL;
    sb_status status = self.info ? read_guarded(&self, header_only, stored) : SB_FAIL_MEMORY();
    png_destroy_read_struct(&self.png, &self.info, NULL);
    return status;
}
