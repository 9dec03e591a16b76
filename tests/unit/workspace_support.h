/* workspace_support.h - scratch folders and hand-made tree streams. */
#pragma once

#include <fcntl.h>

#include "base/file.h"
#include "base/writer.h"
#include "cli/workspace/baseline.h"

typedef struct {
    TreeKind kind;
    const char *path, *content;
    unsigned mode;
} Row;

static inline char *shell(const char *folder, const char *script)
{
    const char *argv[] = { "/bin/sh", "-ec", script, NULL };
    char *output;
    int status;
    g_assert_true(
        g_spawn_sync(folder, (char **)argv, NULL, 0, NULL, NULL, &output, NULL, &status, NULL));
    g_assert_cmpint(status, ==, 0);
    return output;
}

static inline void assert_prints(const char *folder, const char *script, const char *expected)
{
    g_autofree char *output = shell(folder, script);
    g_assert_cmpstr(output, ==, expected);
}

static inline char *scratch_new(const char *script)
{
    char *folder = g_dir_make_tmp("kosa8-test-XXXXXX", NULL);
    g_free(shell(folder, script));
    return folder;
}

/* Bypasses the writer's checks, as a hostile guest would. */
static inline void craft_entry(GByteArray *stream, const Row *row, uint64_t mark)
{
    uint8_t bytes[2 * TREE_MAX_PATH];
    const char *content = row->content ?: "";
    Writer w = writer_into(bytes, sizeof bytes);
    if (stream->len == 0)
        writer_bytes(&w, "kosa8 tree\n\0\1", 13);
    writer_number(&w, 1, row->kind);
    writer_number(&w, 2, row->mode ?: row->kind == TREE_FOLDER ? 0755 : 0644);
    writer_number(&w, 8, 0);
    writer_number(&w, 8, mark);
    writer_number(&w, 8, strlen(content));
    writer_prefixed(&w, 2, row->path, strlen(row->path));
    writer_bytes(&w, content, strlen(content));
    g_assert_false(w.overflowed);
    g_byte_array_append(stream, bytes, (guint)w.size);
}

static inline GBytes *fixture_read(const char *name)
{
    size_t size;
    char *bytes =
        file_read(g_test_get_filename(G_TEST_DIST, "fixtures", "workspace-v1", name, NULL), 4096,
                  &size, NULL);
    g_assert_nonnull(bytes);
    return g_bytes_new_take(bytes, size);
}
