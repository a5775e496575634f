#include "cli/recording.h"

#include "base/drafts.h"
#include "base/files.h"
#include "base/numbers.h"

const char *const cli_details[] = {"auto", "steps", "ops", NULL};
const char *const cli_exact_values[] = {"warn", NULL};

sb_status cli_read_count(const cli_arguments *arguments, const char *option, int64_t most, int64_t *count) {
    const char *text = cli_value(arguments, option, NULL);
    if (!text || (sb_parse_integer(text, count) && *count >= 1 && *count <= most))
        return SB_OK;
    return SB_FAIL(SB_INVALID, "%s takes a whole number from 1 to %lld, not '%s'", option, (long long)most, text);
}

sb_status cli_check_output(const cli_arguments *arguments, const char *path) {
    if (sb_path_exists(path) && !sb_is_regular_file(path))
        return SB_FAIL(SB_INVALID, "%s is not a regular file; give the run file's own name", path);
    if (sb_path_exists(path) && !cli_is_set(arguments, "--force"))
        return SB_FAIL(SB_INVALID, "%s exists; choose another name with -o, or replace it with --force", path);
    return sb_check_writable(path);
}

sb_status cli_read_stem(cli_arguments *arguments, const char *path, const char **stem) {
    const char *folder = sb_parent_path(&arguments->arena, path);
    if (!sb_is_folder(folder))
        return SB_FAIL(SB_INVALID, "cannot create %s: there is no folder %s", path, folder);
    int length = (int)(strlen(path) - (sb_ends_with(path, ".db") ? strlen(".db") : 0));
    *stem = sb_arena_format(&arguments->arena, "%.*s", length, path);
    return sb_arena_status(&arguments->arena);
}

sb_status cli_parse_dump(cli_arguments *arguments, const char *text, int64_t *step, const char **place) {
    const char *colon = strchr(text, ':');
    if (!colon || !sb_parse_integer(sb_arena_format(&arguments->arena, "%.*s", (int)(colon - text), text), step) ||
        *step < 0)
        return SB_FAIL(SB_INVALID, "--dump takes STEP:OP, as in 0:conv1, not '%s'", text);
    *place = colon + 1;
    return SB_OK;
}

sb_status cli_read_detail(cli_arguments *arguments, const char *usual, cli_recording *recording) {
    if (sb_detail_parse(cli_value(arguments, "--detail", usual), &recording->detail) != SB_OK)
        return SB_FAIL(SB_INVALID, "--detail: %s", sb_last_error());
    recording->dumps = cli_all_values(arguments, "--dump");
    for (int i = 0; i < recording->dumps.count; i++)
        SB_TRY(cli_parse_dump(arguments, recording->dumps.items[i], &(int64_t){0}, &(const char *){0}));
    return SB_OK;
}

sb_status cli_read_exact(const cli_arguments *arguments, const char **mode) {
    const char *value = cli_value(arguments, "--exact", NULL);
    if (value && *value && !sb_equal(value, "warn"))
        return SB_FAIL(SB_INVALID, "--exact takes no value but warn, not '%s'", value);
    if (value)
        *mode = *value ? SB_MODE_NAME_EXACT_WARN : SB_MODE_NAME_EXACT;
    return SB_OK;
}

sb_status cli_read_recording(cli_arguments *arguments, cli_recording *recording) {
    *recording = (cli_recording){.path = cli_value(arguments, "--output", "run.db"),
                                 .replace = cli_is_set(arguments, "--force")};
    SB_TRY(cli_read_stem(arguments, recording->path, &recording->stem));
    SB_TRY(cli_read_count(arguments, "--steps", CLI_MOST_STEPS, &recording->steps));
    return cli_read_detail(arguments, "auto", recording);
}
