#include "compare/html/document.h"

#include <openssl/evp.h>

#include "base/markup.h"
#include "base/sha256.h"
#include "capture/environment.h"

// The files in page/, which CMake turns into lists of bytes.
static const unsigned char style[] = {
#include "report_style.inc"
};
static const unsigned char script[] = {
#include "report_script.inc"
};

enum { FLOAT32_DIGITS = 9 };

static void allow_by_hash(const char *directive, const unsigned char *bytes, size_t length, sb_text *out) {
    sb_digest digest = sb_sha256_of(bytes, length);
    unsigned char base64[2 * sizeof digest.bytes];
    EVP_EncodeBlock(base64, digest.bytes, sizeof digest.bytes);
    sb_markup(out, "; %s 'sha256-%s'", directive, (const char *)base64);
}

sb_status sb_open_document(const char *title, sb_text *out) {
    sb_markup(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                   "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'");
    allow_by_hash("style-src", style, sizeof style, out);
    allow_by_hash("script-src", script, sizeof script, out);
    sb_markup(out,
              "; base-uri 'none'; form-action 'none'\">\n"
              "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
              "<title>%s</title>\n<style>",
              title);
    sb_text_append(out, style, sizeof style);
    sb_markup(out, "</style>\n</head>\n<body>\n<main>\n");
    return SB_OK;
}

// JSON has '<' only inside strings. Without it nothing can end the element or open a comment.
static sb_status write_figures(json_t *figures, sb_text *out) {
    sb_text json = {0};
    sb_status status = sb_json_write(json_incref(figures), JSON_COMPACT | JSON_REAL_PRECISION(FLOAT32_DIGITS), &json);
    sb_markup(out, "<script type=\"application/json\" id=\"figures\">");
    for (const char *at = sb_text_string(&json); *at;) {
        size_t plain = strcspn(at, "<");
        sb_text_append(out, at, plain);
        sb_text_format(out, "%s", at[plain] ? "\\u003c" : "");
        at += plain + (at[plain] != '\0');
    }
    sb_markup(out, "</script>\n");
    sb_text_release(&json);
    return status;
}

sb_status sb_close_document(json_t *figures, sb_text *out) {
    sb_markup(out, "<footer>Made by samebits %s</footer>\n</main>\n", sb_version());
    if (figures) {
        SB_TRY(write_figures(figures, out));
        sb_markup(out, "<script>");
        sb_text_append(out, script, sizeof script);
        sb_markup(out, "</script>\n");
    }
    sb_markup(out, "</body>\n</html>\n");
    return sb_text_status(out);
}
