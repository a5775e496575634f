// The IDX files of a data set, which serve as both splits.
#include <unistd.h>
#include <zlib.h>

#include "base/numbers.h"
#include "tests/fuzz/batches.h"
#include "tests/fuzz/target.h"

// A changed header hardly ever fits the rest, so given a file called "fit", the rest is cut or padded to it.
static void fit_to_header(const char *path) {
    enum { MOST_BYTES = 1 << 16 };
    sb_text content = {0};
    if (sb_read_file(path, INT32_MAX, &content) == SB_OK && content.length >= 4) {
        const uint8_t *start = (const uint8_t *)content.bytes, *size = start + 4;
        double count = 1;
        for (int axis = 0; axis < start[3] && size + 4 <= start + content.length; axis++, size += 4)
            count *= __builtin_bswap32((uint32_t)sb_load_le(size, 4));
        REQUIRE(!(count <= MOST_BYTES) || truncate(path, size - start + (off_t)count) == 0);
    }
    sb_text_release(&content);
}

// Hardly any change to a gzip stream passes its checksum, so a file that is only named as one is compressed here.
static void compress_if_plain(const char *path) {
    sb_text content = {0};
    if (sb_read_file(path, INT32_MAX, &content) == SB_OK && !sb_starts_with(sb_text_string(&content), "\x1F\x8B")) {
        gzFile stream = gzopen(path, "wb1");
        REQUIRE(stream && gzwrite(stream, sb_text_string(&content), (unsigned)content.length) == content.length);
        REQUIRE(gzclose(stream) == Z_OK);
    }
    sb_text_release(&content);
}

static void run(fuzz_input input) {
    unpack_folder(input, "images");
    if (sb_path_exists(FOLDER "/fit")) {
        fit_to_header(FOLDER "/images");
        fit_to_header(FOLDER "/labels");
    }
    compress_if_plain(FOLDER "/images.gz");
    compress_if_plain(FOLDER "/labels.gz");
    load_data("data={path: " FOLDER ", train_images: images, train_labels: labels, test_images: images,"
              " test_labels: labels, augment: [flip, {crop: 1}]}");
}

const fuzz_target fuzz_idx = {"idx", run};
