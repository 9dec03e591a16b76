/* The reader, text, errors, files and JSON fields. */
#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "base/writer.h"

#define REFUSED (-1)

typedef struct {
    const char *text;
    int64_t value;
} Quantity;

static void sizes(void)
{
    static const Quantity cases[] = {
        { "512m", 512 << 20 },
        { "1.5GiB", 3 << 29 },
        { "2K", 2048 },
        { "7", 7 },
        { "1gb", 1 << 30 },
        { "", REFUSED },
        { "g", REFUSED },
        { "-1g", REFUSED },
        { "1e3", REFUSED },
        { "2 g", REFUSED },
        { "1,5g", REFUSED },
        { "2gigs", REFUSED },
        { "99999999999t", REFUSED },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        uint64_t value = 0;
        bool ok = text_parse_size("--memory", cases[i].text, &value, NULL);
        g_assert_cmpint(ok ? (int64_t)value : REFUSED, ==, cases[i].value);
    }
}

static void durations(void)
{
    static const Quantity cases[] = {
        { "30", 30000 },  { "500ms", 500 },   { "1h30m", 5400000 }, { "0.5s", 500 },
        { "0", 0 },       { "0.0001s", 1 },   { "", REFUSED },      { "1h30", REFUSED },
        { "m", REFUSED }, { "-5s", REFUSED }, { "9999d", REFUSED },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t value = 0;
        bool ok = text_parse_duration("--ttl", cases[i].text, &value, NULL);
        g_assert_cmpint(ok ? value : REFUSED, ==, cases[i].value);
    }
}

static void names(void)
{
    static const char *const bad[] = { "", "-a", ".a", "a/b", "a b", "a..b", "a.", "a.lock", "é" };
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        g_assert_false(text_check_name("name", bad[i], NULL));
    g_autofree char *longest = g_strnfill(NAME_MAX_LENGTH, 'a');
    g_autofree char *too_long = g_strnfill(NAME_MAX_LENGTH + 1, 'a');
    g_assert_true(text_check_name("name", "Fix_1.2-b", NULL));
    g_assert_true(text_check_name("name", longest, NULL));
    g_assert_false(text_check_name("name", too_long, NULL));
}

static void escaping(void)
{
    static const char hostile[] = "é\x1b[2J\n\0\xff\xc2\x9b\xe2\x80\xae\xe2\x80";
    g_autofree char *safe = text_escape(hostile, sizeof hostile - 1);
    g_assert_cmpstr(safe, ==, "é\\x1b[2J\\x0a\\x00\\xff\\u{9b}\\u{202e}\\xe2\\x80");

    for (int round = 0; round < 2000; round++) {
        size_t size = (size_t)g_test_rand_int_range(1, 24);
        g_autofree char *bytes = g_malloc(size);
        for (size_t i = 0; i < size; i++)
            bytes[i] = (char)g_test_rand_int();
        g_autofree char *text = text_escape(bytes, (gssize)size);
        g_assert_true(g_utf8_validate(text, -1, NULL));
        for (const char *at = text; *at; at = g_utf8_next_char(at))
            g_assert_false(g_unichar_iscntrl(g_utf8_get_char(at)));
    }
}

static void errors(void)
{
    g_autoptr(GError) error = NULL;
    fail(&error, "sandbox.not_found", "no %s\nRun this.", "a\nb\x1b");
    g_autofree char *cause = error_cause(error);
    g_assert_cmpstr(cause, ==, "no a\\x0ab\\x1b");
    g_assert_cmpstr(error_fix(error), ==, "Run this.");
    g_assert_cmpint(error_http_status(error), ==, 404);

    g_clear_error(&error);
    errno = ENOSPC;
    fail_errno(&error, "cannot write");
    g_assert_cmpstr(error_code(error), ==, "disk.full");
    g_assert_nonnull(error_fix(error));
}

static void what_is_written_is_read_and_no_prefix_is(void)
{
    uint8_t bytes[16];
    Writer writer = writer_into(bytes, sizeof bytes);
    writer_prefixed(&writer, 2, "hello", 5);
    g_assert_false(writer.overflowed);
    for (size_t size = 1; size <= writer.size; size++) {
        g_autofree uint8_t *exact = g_memdup2(bytes, size);
        Reader reader = reader_of(exact, size), field;
        bool whole = size == writer.size;
        g_assert_cmpint(reader_prefixed(&reader, 2, &field), ==, whole);
        g_assert_cmpuint(reader.left, ==, whole ? 0 : size);
        g_assert_true(!whole || reader_equals(field, "hello"));
    }
    writer_number(&writer, 1, 256);
    g_assert_true(writer.overflowed);
    char text[8];
    g_assert_false(reader_to_string(reader_of("a\0b", 3), text, sizeof text));
}

static void text_files_as_people_save_them(void)
{
    static const struct {
        const char *bytes;
        size_t size;
        const char *text;
    } cases[] = {
        { "\xef\xbb\xbfx\r\ny\r\n", 9, "x\ny\n" },
        { "x\ry", 3, "x\ny" },
        { "\xff\xfex\0\r\0\n\0", 8, "x\n" },
        { "", 0, "" },
        { "x\0y", 3, NULL },
        { "caf\xe9", 4, NULL },
        { "0123456789abcdefg", 17, NULL },
    };
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_autofree char *path = g_build_filename(folder, "file", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_assert_true(file_replace(path, cases[i].bytes, cases[i].size, NULL));
        g_autofree char *text = file_read_text(path, 16, NULL);
        g_assert_cmpstr(text, ==, cases[i].text);
    }
    g_assert_true(path_remove(folder, NULL));
}

static void removal_follows_no_link(void)
{
    g_autofree char *kept = g_dir_make_tmp(NULL, NULL), *removed = g_dir_make_tmp(NULL, NULL);
    g_autofree char *file = g_build_filename(kept, "file", NULL);
    g_autofree char *link = g_build_filename(removed, "link", NULL);
    g_assert_true(file_replace(file, "x", 1, NULL));
    g_assert_no_errno(symlink(kept, link));
    g_assert_true(path_remove(removed, NULL));
    g_assert_no_errno(access(file, F_OK));
    g_assert_cmpint(access(removed, F_OK), ==, -1);
    g_assert_true(path_remove(kept, NULL));
}

static void json_fields(void)
{
    static const Field fields[] = { { "count", FIELD_INTEGER, true },
                                    { "tags", FIELD_STRINGS },
                                    { 0 } };
    static const char *const cases[][2] = {
        { "{\"count\":1,\"tags\":null}", NULL },
        { "{\"cuont\":1}", "Did you mean 'count'?" },
        { "{}", "'count' must be" },
        { "{\"count\":1,\"tags\":[2]}", "list of strings" },
        { "{\"count\":1,\"count\":2}", "duplicate" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(json_t) object = json_parse(cases[i][0], strlen(cases[i][0]), &error);
        g_assert_cmpint(object && json_check_fields(object, fields, &error), ==, !cases[i][1]);
        g_assert_true(!cases[i][1] || strstr(error->message, cases[i][1]));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/text/sizes", sizes);
    g_test_add_func("/text/durations", durations);
    g_test_add_func("/text/names", names);
    g_test_add_func("/text/escaping", escaping);
    g_test_add_func("/error/cause-and-fix", errors);
    g_test_add_func("/reader/round-trip", what_is_written_is_read_and_no_prefix_is);
    g_test_add_func("/file/text", text_files_as_people_save_them);
    g_test_add_func("/file/remove", removal_follows_no_link);
    g_test_add_func("/json/fields", json_fields);
    return g_test_run();
}
