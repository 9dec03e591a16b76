#include "audit/view.h"

#include <unistd.h>

#include "audit/folder.h"
#include "audit/segments.h"
#include "base/fd.h"

/* The anchor comes before the tip and the tip before the entries, so that a daemon at work only
 * puts each ahead of the one before. */
static bool read_files(AuditView *view, GError **error)
{
    const char *folder = view->folder;
    auto_fd key = audit_folder_open(folder, "key", AUDIT_KEY_FILE, error);
    view->key = key < 0 ? NULL : audit_key_read(key, error);
    if (!view->key || !audit_anchor_read(folder, ANCHOR_RETENTION, view->key, &view->anchor, error))
        return false;
    auto_fd tip = audit_folder_open(folder, "tip", AUDIT_TIP_FILE, error);
    if (tip < 0 || !audit_tip_read(tip, view->key, &view->tip, error))
        return false;
    return audit_folder_has(folder, AUDIT_LOG_FILE) ||
           audit_segment_is_closed(folder, view->tip.first) ||
           fail(error, "audit.damaged", "the log " AUDIT_LOG_FILE " is missing");
}

AuditView *audit_view_open(const char *folder, GError **error)
{
    if (audit_folder_is_unused(folder))
        return fail_null(error, "audit.not_found",
                         "there is no audit log in %s\n"
                         "The daemon makes one when it first starts. If it has run before, check "
                         "KOSA8_HOME: otherwise the log was removed.",
                         folder);
    g_autoptr(AuditView) view = g_new0(AuditView, 1);
    view->folder = g_strdup(folder);
    if (read_files(view, error))
        return g_steal_pointer(&view);
    audit_folder_advise(folder, error);
    return NULL;
}

void audit_view_free(AuditView *view)
{
    if (!view)
        return;
    audit_key_free(view->key);
    g_free(view->folder);
    g_free(view);
}

bool audit_view_is_stale(const AuditView *view)
{
    AuditAnchor now;
    return audit_anchor_read(view->folder, ANCHOR_RETENTION, view->key, &now, NULL) &&
           now.position.sequence > view->anchor.position.sequence;
}

AuditPosition audit_view_resume(const AuditView *view, const AuditPosition *position)
{
    return position->sequence > view->anchor.position.sequence ? *position : view->anchor.position;
}

static bool file_holds(const char *folder, const char *name, const AuditPosition *position)
{
    auto_fd fd = audit_folder_open(folder, "log", name, NULL);
    g_autofree char *expected = g_strdup_printf(",\"mac\":\"%s\"}\n", position->mac);
    size_t size = strlen(expected);
    g_autofree char *found = g_malloc(size);
    return fd >= 0 && position->offset >= size &&
           pread(fd, found, size, (off_t)(position->offset - size)) == (ssize_t)size &&
           memcmp(found, expected, size) == 0;
}

bool audit_view_holds(const AuditView *view, const AuditPosition *position)
{
    g_autofree char *closed = audit_segment_name(position->first);
    return file_holds(view->folder, AUDIT_LOG_FILE, position) ||
           file_holds(view->folder, closed, position);
}
