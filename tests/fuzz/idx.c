// The IDX files of a data set, which serve as both splits.
#include <zlib.h>

#include "tests/fuzz/batches.h"
#include "tests/fuzz/target.h"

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
    compress_if_plain(FOLDER "/images.gz");
    compress_if_plain(FOLDER "/labels.gz");
    load_data("data={path: " FOLDER ", train_images: images, train_labels: labels, test_images: images,"
              " test_labels: labels, augment: [flip, {crop: 1}]}");
}

const fuzz_target fuzz_idx = {"idx", run};
