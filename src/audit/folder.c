#include "audit/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/anchor.h"
#include "audit/segments.h"
#include "base/fd.h"
#include "base/file.h"

/* The key is written first under this name. Renaming it is the last step of making a log. */
#define PENDING_KEY_FILE AUDIT_KEY_FILE ".new"

static int open_file(const char *folder, const char *role, const char *name, int flags,
                     GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    /* O_NONBLOCK, or a pipe in the file's place would hang us. */
    auto_fd fd = open(path, flags | O_CLOEXEC | O_NONBLOCK, 0600);
    struct stat status;
    if (fd < 0 && errno == ENOENT)
        fail(error, "audit.damaged", "the %s %s is missing", role, name);
    else if (fd < 0 || fstat(fd, &status) != 0)
        fail_errno(error, "opening %s", path);
    else if (!S_ISREG(status.st_mode))
        fail(error, "audit.damaged", "the %s %s is not a regular file", role, name);
    else
        return fd_steal(&fd);
    return -1;
}

static bool open_log_and_tip(const char *folder, int flags, AuditFiles *files, GError **error)
{
    files->log = open_file(folder, "log", AUDIT_LOG_FILE, flags, error);
    if (files->log >= 0)
        files->tip = open_file(folder, "tip", AUDIT_TIP_FILE, flags, error);
    return files->tip >= 0;
}

bool audit_files_open(const char *folder, int mode, AuditFiles *files, GError **error)
{
    files->key = open_file(folder, "key", AUDIT_KEY_FILE, O_RDONLY, error);
    return files->key >= 0 && open_log_and_tip(folder, mode, files, error);
}

void audit_files_close(AuditFiles *files)
{
    fd_close(&files->log);
    fd_close(&files->tip);
    fd_close(&files->key);
}

int audit_folder_open(const char *folder, const char *role, const char *name, GError **error)
{
    return open_file(folder, role, name, O_RDONLY, error);
}

/* -1 only if the file is certainly absent. */
static int64_t size_of(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    struct stat status;
    if (lstat(path, &status) == 0)
        return status.st_size;
    return errno == ENOENT ? -1 : INT64_MAX;
}

bool audit_folder_has(const char *folder, const char *name)
{
    return size_of(folder, name) >= 0;
}

bool audit_folder_is_unused(const char *folder)
{
    /* In the order that they are made, so that a creation under way is never taken for damage. */
    int64_t log_size = size_of(folder, AUDIT_LOG_FILE);
    bool untouched = log_size < 0 && size_of(folder, AUDIT_TIP_FILE) < 0;
    bool interrupted = log_size <= 0 && size_of(folder, PENDING_KEY_FILE) >= 0;
    if (!(untouched || interrupted) || size_of(folder, AUDIT_KEY_FILE) >= 0)
        return false;
    g_autoptr(GArray) closed = audit_segments_list(folder, NULL);
    return closed && closed->len == 0 && size_of(folder, AUDIT_ANCHOR_FILE) < 0;
}

bool audit_folder_create(const char *folder, GError **error)
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW;
    const AuditPosition start = audit_position_start();
    g_auto(AuditFiles) files = AUDIT_FILES_CLOSED;

    files.key = open_file(folder, "key", PENDING_KEY_FILE, flags, error);
    if (files.key < 0)
        return false;
    g_autoptr(AuditKey) key = audit_key_create(files.key, error);
    if (!key || !folder_sync(folder, error) || !open_log_and_tip(folder, flags, &files, error) ||
        !audit_tip_write(files.tip, key, &start, error) || !folder_sync(folder, error))
        return false;

    g_autofree char *pending = g_build_filename(folder, PENDING_KEY_FILE, NULL);
    g_autofree char *final = g_build_filename(folder, AUDIT_KEY_FILE, NULL);
    g_autofree char *parent = g_build_filename(folder, "..", NULL);
    if (rename(pending, final) != 0)
        return fail_errno(error, "creating %s", final);
    return folder_sync(folder, error) && folder_sync(parent, error);
}

bool audit_folder_advise(const char *folder, GError **error)
{
    if (!error || !error_is(*error, "audit.damaged"))
        return false;
    g_autofree char *cause = error_cause(*error);
    g_autofree char *quoted = g_shell_quote(folder);
    g_clear_error(error);
    return fail(error, "audit.damaged",
                "the audit log is damaged: %s\n"
                "Restore it from a backup. Or stop the daemon, keep the log as evidence and let a "
                "new one begin: mv -T %s %s.damaged-$(date +%%s)",
                cause, quoted, quoted);
}
