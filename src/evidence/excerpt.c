#include "evidence/excerpt.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "evidence/entries.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

typedef struct {
    Excerpt *excerpt;
    Scope *scope;
    Digest *digest;
    FILE *entries, *leaves, *earlier;
    uint64_t size;
    json_t *approvals; /* a set: the IDs that the run names */
} Taking;

void excerpt_clear(Excerpt *excerpt)
{
    json_decref(excerpt->policies);
    g_free(excerpt->opening_policy);
}

static bool widen(Reader line, const AuditEntry *entry, void *data, GError **error)
{
    Taking *taking = data;
    Excerpt *excerpt = taking->excerpt;
    if (!scope_includes(taking->scope, entry))
        return true;
    /* The intent to make a sandbox may not have its name yet. */
    if (!excerpt->first) {
        g_autoptr(json_t) refs = entry_object(entry, ENTRY_REFS);
        uint64_t intent = (uint64_t)json_get_integer(refs, "intent", 0);
        excerpt->first = intent && intent < entry->sequence ? intent : entry->sequence;
    }
    excerpt->last = entry->sequence;
    return true;
}

static void add_to_set(json_t *set, const char *member)
{
    if (member)
        json_object_set_new(set, member, json_true());
}

/* The caller frees it. */
static char *policy_named_by(const AuditEntry *entry)
{
    bool installs = entry_is(entry, ACTION_INSTALLED) && entry_has_status(entry, "ok");
    if (!installs && !entry_is(entry, ACTION_GRANTED) && !entry_is(entry, ACTION_CONSUMED))
        return NULL;
    g_autoptr(json_t) detail = entry_object(entry, ENTRY_DETAIL);
    return g_strdup(json_get_string(detail, installs ? "sha256" : "policy"));
}

static bool spool(Taking *taking, FILE *file, Reader bytes, GError **error)
{
    taking->size += bytes.left;
    if (taking->size > PACKAGE_MAX_SIZE)
        return fail(error, "evidence.too_large",
                    "the package would be past the limit of 1 GiB\n"
                    "Export less at a time, with --since and --until.");
    return fwrite(bytes.at, 1, bytes.left, file) == bytes.left ||
           fail_errno(error, "cannot write the package");
}

static bool spool_entry(Taking *taking, FILE *file, Reader line, const AuditEntry *entry,
                        GError **error)
{
    g_autofree char *policy = policy_named_by(entry);
    add_to_set(taking->excerpt->policies, policy);
    return spool(taking, file, line, error) && spool(taking, file, reader_of("\n", 1), error);
}

static bool copy_or_hash(Reader line, const AuditEntry *entry, void *data, GError **error)
{
    Taking *taking = data;
    Excerpt *excerpt = taking->excerpt;
    if (entry->sequence >= excerpt->first && entry->sequence <= excerpt->last) {
        g_autoptr(json_t) refs = entry_object(entry, ENTRY_REFS);
        add_to_set(taking->approvals, json_get_string(refs, "approval"));
        return spool_entry(taking, taking->entries, line, entry, error);
    }
    char *installed = entry->sequence < excerpt->first && entry_is(entry, ACTION_INSTALLED)
                          ? policy_named_by(entry)
                          : NULL;
    if (installed) {
        g_free(excerpt->opening_policy);
        excerpt->opening_policy = installed;
    }
    MerkleHash leaf = merkle_leaf(taking->digest, line);
    return spool(taking, taking->leaves, reader_of(leaf.bytes, sizeof leaf.bytes), error);
}

static bool copy_if_needed(Reader line, const AuditEntry *entry, void *data, GError **error)
{
    Taking *taking = data;
    if (!entry_is(entry, ACTION_GRANTED) && !entry_is(entry, ACTION_CONSUMED))
        return true;
    g_autofree char *id = entry_text(entry, ENTRY_TARGET);
    return !json_object_get(taking->approvals, id) ||
           spool_entry(taking, taking->earlier, line, entry, error);
}

static FILE *open_spool(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "evidence-XXXXXX", NULL);
    int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return NULL;
    unlink(path);
    return fdopen(fd, "w");
}

static bool add_mapped(Package *package, const char *name, int fd, GError **error)
{
    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(fd, FALSE, error);
    if (mapped)
        package_add(package, name, g_mapped_file_get_bytes(mapped));
    return mapped != NULL;
}

static bool add_spooled(Package *package, const char *name, FILE *file, GError **error)
{
    return (fflush(file) == 0 || fail_errno(error, "cannot write the package")) &&
           add_mapped(package, name, fileno(file), error);
}

/* As the view saw them: the files may have moved on. */
static bool add_tip_and_anchor(const AuditView *view, Package *package, GError **error)
{
    auto_fd tip = memfd_create("kosa8-tip", MFD_CLOEXEC);
    if (!audit_tip_write(tip, view->key, &view->tip, error) ||
        !add_mapped(package, PACKAGE_TIP, tip, error))
        return false;
    if (!view->anchor.position.sequence)
        return true;
    g_autofree char *path = g_build_filename(view->folder, AUDIT_ANCHOR_FILE, NULL);
    size_t size = 0;
    char *text = file_read(path, PACKAGE_MAX_SMALL_FILE, &size, error);
    if (!text)
        return false;
    package_add(package, PACKAGE_ANCHOR, g_bytes_new_take(text, size));
    AuditAnchor now;
    return (audit_anchor_parse(reader_of(text, size), ANCHOR_RETENTION, view->key, &now) &&
            now.position.sequence == view->anchor.position.sequence) ||
           fail(error, "audit.busy", "entries were retired during the export\nTry again.");
}

bool excerpt_take(const AuditView *view, const json_t *description, const char *spool_folder,
                  Package *package, Excerpt *ret, GError **error)
{
    g_autoptr(Scope) scope = scope_new(description);
    g_autoptr(Digest) digest = digest_new();
    g_autoptr(json_t) approvals = json_object();
    g_autoptr(FILE) entries = open_spool(spool_folder), leaves = open_spool(spool_folder),
                    earlier = open_spool(spool_folder);
    if (!entries || !leaves || !earlier)
        return fail_errno(error, "cannot write in %s", spool_folder);
    *ret = (Excerpt){ .policies = json_object() };
    Taking taking = { ret, scope, digest, entries, leaves, earlier, .approvals = approvals };

    const AuditPosition *start = &view->anchor.position;
    AuditReport report;
    if (!audit_walk(view, start, view->tip.sequence, widen, &taking, &report, error))
        return false;
    if (!ret->first)
        return fail(error, "evidence.not_found",
                    "the audit log has no entry for that sandbox and time\n"
                    "See what it holds with `kosa8 audit log`.");
    ret->first = MAX(ret->first, start->sequence + 1);

    AuditAnchor at = view->anchor;
    if (!audit_range_advance(view, &at, view->tip.sequence, copy_or_hash, &taking, error) ||
        (json_object_size(approvals) &&
         !audit_walk(view, start, ret->first - 1, copy_if_needed, &taking, &report, error)))
        return false;
    ret->tree = at.tree;
    add_to_set(ret->policies, ret->opening_policy);
    return add_spooled(package, PACKAGE_ENTRIES, entries, error) &&
           add_spooled(package, PACKAGE_LEAVES, leaves, error) &&
           add_spooled(package, PACKAGE_EARLIER, earlier, error) &&
           add_tip_and_anchor(view, package, error);
}
