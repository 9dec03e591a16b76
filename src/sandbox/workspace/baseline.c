#include "sandbox/workspace/baseline.h"

#include "base/file.h"

GBytes *workspace_record_read(const Sandbox *sandbox, const char *file, GError **error)
{
    g_autofree char *path = g_build_filename(sandbox_folder(sandbox), file, NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return g_bytes_new(NULL, 0);
    size_t size;
    char *bytes = file_read(path, WORKSPACE_RECORD_MAX_SIZE, &size, error);
    return bytes ? g_bytes_new_take(bytes, size) : NULL;
}

bool workspace_record_write(const Sandbox *sandbox, const char *file, const void *bytes,
                            size_t size, GError **error)
{
    g_autofree char *path = g_build_filename(sandbox_folder(sandbox), file, NULL);
    return file_replace(path, bytes, size, error);
}
