// JPEG, by libjpeg-turbo. It leaves by longjmp, so all that outlives a failure is in the `decoder`.
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

// jerror.h needs what jpeglib.h defines.
#include <jpeglib.h>

#include <jerror.h>

#include "base/integers.h"
#include "engine/images/codecs.h"
#include "engine/images/jpeg_range.h"

#ifndef LIBJPEG_TURBO_VERSION
#error "This is not libjpeg-turbo, and other versions of libjpeg give other pixels"
#endif

enum { MOST_SCANS = 500 }; // each may cost a pass over the image, and encoders write about ten

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    sb_encoded file;
    jmp_buf escape;
    sb_status failure;
    bool has_run_out; // of bytes before the end marker, which libjpeg then supplies
} decoder;

static sb_status fail_truncated(void) {
    return SB_FAIL(SB_INVALID, "the JPEG is truncated");
}

static void give_up(j_common_ptr jpeg) {
    decoder *self = jpeg->client_data;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    switch (self->has_run_out ? JWRN_JPEG_EOF : jpeg->err->msg_code) {
    case JERR_OUT_OF_MEMORY: self->failure = SB_FAIL_MEMORY(); break;
    case JWRN_JPEG_EOF: self->failure = fail_truncated(); break;
    case JERR_BAD_PRECISION:
    case JERR_SOF_UNSUPPORTED:
    case JERR_IMAGE_TOO_BIG: self->failure = SB_FAIL(SB_INVALID, "this kind of JPEG is not read (%s)", message); break;
    default: self->failure = SB_FAIL(SB_INVALID, "the JPEG is damaged (%s)", message);
    }
    longjmp(self->escape, 1);
}

// libjpeg makes up what it cannot read, and only warns. Bytes that it skips make up nothing. Nor does a missing end
// marker, if the last block ends where the file does: otherwise another warning follows, but for arithmetic coding.
static void judge_message(j_common_ptr jpeg, int level) {
    decoder *self = jpeg->client_data;
    int code = jpeg->err->msg_code;
    if (level >= 0)
        return;
    bool is_past_header = self->jpeg.output_width > 0;
    bool may_be_whole = code == JWRN_JPEG_EOF && is_past_header && !self->jpeg.arith_code;
    bool is_harmless = code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL ||
                       code == JWRN_EXTRANEOUS_DATA;
    if (self->has_run_out || !(may_be_whole || is_harmless))
        give_up(jpeg);
    self->has_run_out = may_be_whole;
}

static int find_orientation(const struct jpeg_decompress_struct *jpeg) {
    jpeg_saved_marker_ptr marker = jpeg->marker_list;
    while (marker && (marker->data_length < sizeof SB_EXIF_PREFIX ||
                      memcmp(marker->data, SB_EXIF_PREFIX, sizeof SB_EXIF_PREFIX) != 0))
        marker = marker->next;
    return sb_exif_orientation(marker ? (sb_encoded){marker->data, marker->data_length} : (sb_encoded){0});
}

static sb_status read_header(decoder *self, sb_stored_image *stored) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->mem->max_memory_to_use = 0; // no limit, whatever JPEGMEM says
    jpeg_mem_src(jpeg, self->file.bytes, (unsigned long)self->file.length);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->data_precision != 8 || jpeg->out_color_space == JCS_UNKNOWN)
        return SB_FAIL(SB_INVALID, "this kind of JPEG is not read (%d components of %d bits)", jpeg->num_components,
                       jpeg->data_precision);
    *stored =
        (sb_stored_image){{NULL, jpeg->image_height, jpeg->image_width, jpeg->num_components}, find_orientation(jpeg)};
    return sb_check_image_size(stored->image.rows, stored->image.columns);
}

static bool has_every_scan(const struct jpeg_decompress_struct *jpeg) {
    for (int i = 0; i < jpeg->num_components; i++) {
        if (!jpeg->comp_info[i].quant_table)
            return false;
        for (int coefficient = 0; jpeg->progressive_mode && coefficient < DCTSIZE2; coefficient++)
            if (jpeg->coef_bits[i][coefficient] != 0)
                return false;
    }
    return true;
}

// Before any is decoded. Segments are passed over, since a thumbnail or a profile may hold what looks like a marker.
static int64_t count_scans(sb_encoded file) {
    enum { START_OF_IMAGE = 0xD8, START_OF_SCAN = 0xDA, FIRST_WITH_LENGTH = 0xC0 };
    int64_t scans = 0;
    const uint8_t *at = file.bytes, *end = at + file.length;
    while (end - at >= 4 && (at = memchr(at, 0xFF, (size_t)(end - at - 3))) && at[1] != JPEG_EOI) {
        int marker = at[1];
        bool has_length =
            marker >= FIRST_WITH_LENGTH && marker != 0xFF && (marker < JPEG_RST0 || marker > START_OF_IMAGE);
        scans += marker == START_OF_SCAN;
        at += has_length ? sb_min(2 + (at[2] << 8 | at[3]), end - at) : 1;
    }
    return scans;
}

static sb_status read_scans(decoder *self) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    if (jpeg_has_multiple_scans(jpeg) && count_scans(self->file) > MOST_SCANS)
        return SB_FAIL(SB_INVALID, "the JPEG has more than %d scans", MOST_SCANS);
    jpeg->dct_method = JDCT_ISLOW;
    jpeg->do_fancy_upsampling = TRUE;
    jpeg->do_block_smoothing = FALSE; // which guesses at scans that a file lacks, in another way in each version
    jpeg->buffered_image = TRUE;      // keeps the coefficients, to be checked
    jpeg_start_decompress(jpeg);
    while (jpeg_consume_input(jpeg) != JPEG_REACHED_EOI)
        if (jpeg->input_scan_number > MOST_SCANS) // where libjpeg has found its way through damage
            return SB_FAIL(SB_INVALID, "the JPEG has more than %d scans", MOST_SCANS);
    return self->has_run_out && !has_every_scan(jpeg) ? fail_truncated() : SB_OK;
}

static sb_status check_coefficients(struct jpeg_decompress_struct *jpeg) {
    jvirt_barray_ptr *planes = jpeg_read_coefficients(jpeg);
    for (int i = 0; i < jpeg->num_components; i++) {
        const jpeg_component_info *component = &jpeg->comp_info[i];
        if (!component->quant_table)
            return SB_FAIL(SB_INVALID, "the JPEG is damaged (component %d has no scan)", i);
        for (JDIMENSION row = 0; row < component->height_in_blocks; row++) {
            JBLOCKROW blocks = *jpeg->mem->access_virt_barray((j_common_ptr)jpeg, planes[i], row, 1, FALSE);
            if (!sb_jpeg_blocks_in_range(*blocks, component->width_in_blocks, component->quant_table->quantval))
                return SB_FAIL(SB_INVALID, "the JPEG is damaged (it encodes values far beyond black or white)");
        }
    }
    return SB_OK;
}

static sb_status read_pixels(decoder *self, sb_image *image) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    SB_TRY(read_scans(self));
    SB_TRY(check_coefficients(jpeg));
    SB_TRY(sb_allocate_pixels(image));
    jpeg_start_output(jpeg, jpeg->input_scan_number);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = image->pixels + jpeg->output_scanline * image->columns * image->channels;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    return SB_OK;
}

static sb_status read_guarded(decoder *self, bool header_only, sb_stored_image *stored) {
    if (setjmp(self->escape))
        return self->failure;
    SB_TRY(read_header(self, stored));
    return header_only ? SB_OK : read_pixels(self, &stored->image);
}

sb_status sb_read_jpeg(sb_encoded file, bool header_only, sb_stored_image *stored) {
    decoder self = {.file = file};
    self.jpeg.client_data = &self;
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = give_up;
    self.errors.emit_message = judge_message;
    sb_status status = read_guarded(&self, header_only, stored);
    jpeg_destroy_decompress(&self.jpeg);
    return status;
}
