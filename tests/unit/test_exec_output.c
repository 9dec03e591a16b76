/* A sandbox's output log: its bound, its rotation, and reading it meanwhile. */
#include <poll.h>

#include "base/fd.h"
#include "base/file.h"
#include "sandbox/output_file.h"

#define BLOCK_SIZE ((size_t)256 * 1024)
#define BLOCKS_PER_FILE (OUTPUT_FILE_MAX_SIZE / BLOCK_SIZE)

static char *folder;

static void start_afresh(void)
{
    g_assert_true(path_remove(folder, NULL) && folder_make(folder, NULL));
}

static void append(const char *text)
{
    output_append(folder, text, strlen(text));
}

static void append_blocks(char letter, size_t count)
{
    g_autofree char *block = g_strnfill(BLOCK_SIZE, letter);
    for (size_t i = 0; i < count; i++)
        append(block);
}

static char *read_on(OutputCursor *cursor)
{
    GString *text = g_string_new(NULL);
    char bytes[5000];
    ssize_t size;
    while ((size = output_cursor_read(cursor, bytes, sizeof bytes, NULL)) > 0)
        g_string_append_len(text, bytes, size);
    g_assert_cmpint(size, ==, 0);
    return g_string_free(text, false);
}

static char *read_tail(int64_t tail)
{
    g_autoptr(OutputCursor) cursor = output_cursor_new(folder, tail, NULL);
    return read_on(cursor);
}

static void test_tail(void)
{
    static const struct {
        const char *log;
        int64_t tail;
        const char *expected;
    } cases[] = {
        { "", -1, "" },
        { "", 3, "" },
        { "a\nb\n", -1, "a\nb\n" },
        { "a\nb\n", 0, "" },
        { "a\nb\n", 1, "b\n" },
        { "a\nb", 1, "b" },
        { "a\n\n", 1, "\n" },
        { "a\nb\n", 2, "a\nb\n" },
        { "a\nb\n", 9, "a\nb\n" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        start_afresh();
        if (*cases[i].log)
            append(cases[i].log);
        g_autofree char *text = read_tail(cases[i].tail);
        g_assert_cmpstr(text, ==, cases[i].expected);
    }
}

static void test_keeps_only_the_newest(void)
{
    start_afresh();
    append_blocks('a', BLOCKS_PER_FILE);
    append_blocks('b', 2 * BLOCKS_PER_FILE - 1);
    append("\nsplit ");
    append_blocks('c', 1);
    append("\nlast\n");

    g_autofree char *all = read_tail(-1), *two = read_tail(2);
    g_assert_cmpuint(strlen(all), <=, 2 * OUTPUT_FILE_MAX_SIZE);
    g_assert_true(all[0] == 'b' && g_str_has_suffix(all, "c\nlast\n"));
    g_assert_true(g_str_has_prefix(two, "split c") && g_str_has_suffix(all, two));
}

static void test_follower_crosses_rotations(void)
{
    start_afresh();
    g_autoptr(OutputCursor) cursor = output_cursor_new(folder, -1, NULL);
    g_assert_false(fd_wait(output_cursor_fd(cursor), POLLIN, 0));
    append_blocks('a', 1);
    g_assert_true(fd_wait(output_cursor_fd(cursor), POLLIN, 0));
    g_free(read_on(cursor));

    for (size_t files = 1; files <= 2; files++) {
        append_blocks('b', files * BLOCKS_PER_FILE);
        g_autofree char *text = read_on(cursor);
        g_assert_cmpuint(strlen(text), ==, files * OUTPUT_FILE_MAX_SIZE);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    folder = g_dir_make_tmp("kosa8-output-XXXXXX", NULL);
    g_test_add_func("/output/tail", test_tail);
    g_test_add_func("/output/keeps-only-the-newest", test_keeps_only_the_newest);
    g_test_add_func("/output/follower-crosses-rotations", test_follower_crosses_rotations);
    int status = g_test_run();
    path_remove(folder, NULL);
    g_free(folder);
    return status;
}
