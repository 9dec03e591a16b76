#include "audit/keeper/notary.h"

#include "audit/range.h"
#include "base/file.h"
#include "base/lock.h"

struct Notary {
    char *folder, *key_path;
    GMutex lock;
    Key *key;
    AuditAnchor at;
};

Notary *notary_new(const char *home)
{
    Notary *notary = g_new0(Notary, 1);
    notary->folder = g_build_filename(home, "audit", NULL);
    notary->key_path = g_build_filename(home, AUDIT_CHECKPOINT_KEY_PATH, NULL);
    g_mutex_init(&notary->lock);
    return notary;
}

void notary_free(Notary *notary)
{
    if (!notary)
        return;
    key_free(notary->key);
    g_mutex_clear(&notary->lock);
    g_free(notary->key_path);
    g_free(notary->folder);
    g_free(notary);
}

static bool advance_to_tip(const AuditView *view, AuditAnchor *at, GError **error)
{
    if (at->position.sequence <= view->anchor.position.sequence)
        *at = view->anchor;
    uint64_t last_closed = view->tip.first - 1;
    if (at->position.sequence < last_closed) {
        if (!audit_range_advance(view, at, last_closed, NULL, NULL, error))
            return false;
        if (!audit_anchor_write(view->folder, ANCHOR_SHORTCUT, view->key, at, NULL))
            g_message("cannot write " AUDIT_TREE_FILE ", so the next daemon will hash more");
    }
    return audit_range_advance(view, at, view->tip.sequence, NULL, NULL, error);
}

/* A shortcut that does not lead to the tip, as after a backup was restored, only costs time. */
static void try_shortcut(Notary *notary, const AuditView *view)
{
    AuditAnchor at;
    if (audit_anchor_read(view->folder, ANCHOR_SHORTCUT, view->key, &at, NULL) &&
        at.position.sequence > 0 && advance_to_tip(view, &at, NULL))
        notary->at = at;
}

static bool load_key(Notary *notary, GError **error)
{
    g_autofree char *keys = g_path_get_dirname(notary->key_path);
    if (!notary->key && folder_make(keys, error))
        notary->key = key_load_or_create(notary->key_path, error);
    return notary->key != NULL;
}

json_t *notary_checkpoint(Notary *notary, int64_t retention_ms, GError **error)
{
    LOCK_SCOPE(&notary->lock);
    g_autoptr(AuditView) view = audit_view_open(notary->folder, error);
    if (!view || !load_key(notary, error))
        return NULL;
    if (notary->at.position.sequence == 0)
        try_shortcut(notary, view);
    if (!advance_to_tip(view, &notary->at, error))
        return NULL;
    AuditCheckpoint checkpoint = audit_range_checkpoint(view, &notary->at.tree, retention_ms);
    return audit_checkpoint_sign(&checkpoint, notary->key, error);
}
