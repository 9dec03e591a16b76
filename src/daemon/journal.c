#include "daemon/journal.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "http/api.h"

#define MAX_FILE_SIZE (4 << 20)

static GMutex lock;
static char *file_path;

static bool open_file(void)
{
    auto_fd fd = open(file_path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd >= 0 && dup2(fd, STDERR_FILENO) >= 0;
}

static void rotate_if_large(void)
{
    struct stat status;
    if (!file_path || fstat(STDERR_FILENO, &status) < 0 || status.st_size < MAX_FILE_SIZE)
        return;
    g_autofree char *older = g_strconcat(file_path, ".1", NULL);
    if (rename(file_path, older) == 0)
        open_file();
}

static void write_message(const char *domain, GLogLevelFlags level, const char *message, void *data)
{
    if (level & G_LOG_LEVEL_DEBUG)
        return;
    g_autofree char *now = text_format_time(g_get_real_time());
    g_autofree char *line = text_escape(message, -1);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    rotate_if_large();
    fprintf(stderr, "%s %s\n", now, line);
}

void journal_start(void)
{
    g_log_set_default_handler(write_message, NULL);
}

bool journal_move_to_file(const char *home, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    file_path = g_build_filename(home, API_LOG_NAME, NULL);
    return open_file() || fail_errno(error, "cannot write %s", file_path);
}
