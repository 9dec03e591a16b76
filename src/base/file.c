#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

#define REMOVE_OPEN_FOLDERS 16

char *file_read(const char *path, size_t max_size, size_t *ret_size, GError **error)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 && errno == ENOENT)
        return fail_null(error, "file.not_found", "%s does not exist\nCheck the path.", path);
    if (fd < 0)
        return fail_errno_null(error, "cannot open %s", path);

    g_autoptr(GString) content = g_string_new(NULL);
    char block[16384];
    for (ssize_t n; (n = fd_read_some(fd, block, sizeof block, DEADLINE_NEVER)) != 0;) {
        if (n < 0)
            return fail_errno_null(error, "cannot read %s", path);
        if ((size_t)n > max_size - content->len) {
            g_autofree char *limit = text_format_size(max_size);
            return fail_null(error, "file.too_large",
                             "%s is larger than the limit of %s\nCheck that it is the right file.",
                             path, limit);
        }
        g_string_append_len(content, block, n);
    }
    if (ret_size)
        *ret_size = content->len;
    return g_string_free(g_steal_pointer(&content), FALSE);
}

/* Not by iconv, whose modules a bundle's C library would look for on the host. */
static char *decode_utf16(Reader bytes, bool little_endian)
{
    g_autofree gunichar2 *units = g_new0(gunichar2, bytes.left / 2 + 1);
    glong count = 0, used = 0;
    for (uint16_t unit; reader_be16(&bytes, &unit); count++)
        units[count] = little_endian ? GUINT16_SWAP_LE_BE(unit) : unit;
    g_autofree char *text = g_utf16_to_utf8(units, count, &used, NULL, NULL);
    return bytes.left == 0 && used == count ? g_steal_pointer(&text) : NULL;
}

static char *decode_text(Reader bytes)
{
    bool little_endian = reader_literal(&bytes, "\xff\xfe");
    if (little_endian || reader_literal(&bytes, "\xfe\xff"))
        return decode_utf16(bytes, little_endian);
    while (reader_literal(&bytes, "\xef\xbb\xbf"))
        ;
    g_autofree char *text = g_strndup((const char *)bytes.at, bytes.left);
    return text && g_utf8_validate_len(text, bytes.left, NULL) ? g_steal_pointer(&text) : NULL;
}

char *file_decode_text(Reader bytes)
{
    char *text = decode_text(bytes);
    if (!text)
        return NULL;
    size_t kept = 0;
    for (size_t i = 0; text[i]; i++) {
        if (text[i] != '\r')
            text[kept++] = text[i];
        else if (text[i + 1] != '\n')
            text[kept++] = '\n';
    }
    text[kept] = '\0';
    return text;
}

char *file_read_text(const char *path, size_t max_size, GError **error)
{
    size_t size = 0;
    g_autofree char *bytes = file_read(path, max_size, &size, error);
    char *text = bytes ? file_decode_text(reader_of(bytes, size)) : NULL;
    if (bytes && !text)
        fail(error, "file.damaged", "%s is not UTF-8 text\nSave it as UTF-8.", path);
    return text;
}

bool file_replace(const char *path, const void *bytes, size_t size, GError **error)
{
    g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
    auto_fd fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot write %s", path);
    if (!fd_write_all(fd, bytes, size, DEADLINE_NEVER) || fsync(fd) < 0 ||
        rename(draft, path) < 0) {
        fail_errno(error, "cannot write %s", path);
        unlink(draft);
        return false;
    }
    g_autofree char *folder = g_path_get_dirname(path);
    return folder_sync(folder, error);
}

bool folder_make(const char *path, GError **error)
{
    return g_mkdir_with_parents(path, 0700) == 0 || fail_errno(error, "cannot create %s", path);
}

bool folder_sync(const char *path, GError **error)
{
    auto_fd fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && fsync(fd) == 0) || fail_errno(error, "cannot sync %s", path);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

char **folder_list(const char *path)
{
    GPtrArray *names = g_ptr_array_new();
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, compare_names);
    g_ptr_array_add(names, NULL);
    return (char **)g_ptr_array_free(names, FALSE);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

bool path_remove(const char *path, GError **error)
{
    return nftw(path, remove_entry, REMOVE_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0 ||
           errno == ENOENT || fail_errno(error, "cannot remove %s", path);
}
