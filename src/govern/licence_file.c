#include "govern/licence_file.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"

/* JSON may spell each byte of the text in six. */
#define RECORD_MAX_SIZE ((size_t)8 * LICENCE_MAX_SIZE)

static char *path_in(const char *home)
{
    return g_build_filename(home, "licence.json", NULL);
}

bool licence_file_exists(const char *home)
{
    g_autofree char *path = path_in(home);
    return lstat(path, &(struct stat){ 0 }) == 0 || errno != ENOENT;
}

json_t *licence_file_read(const char *home, GError **error)
{
    g_autofree char *path = path_in(home);
    size_t size = 0;
    /* Opening a pipe would wait for ever. */
    g_autofree char *text = g_file_test(path, G_FILE_TEST_IS_REGULAR)
                                ? file_read(path, RECORD_MAX_SIZE, &size, NULL)
                                : NULL;
    g_autoptr(json_t) record = text ? json_parse(text, size, NULL) : NULL;
    return licence_check_record(record, error) ? g_steal_pointer(&record) : NULL;
}

bool licence_file_write(const char *home, const json_t *record, GError **error)
{
    g_autofree char *path = path_in(home), *text = json_canonical(record);
    return file_replace(path, text, strlen(text), error);
}
