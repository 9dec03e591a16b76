#include "cli/workspace/changes.h"

#include <errno.h>
#include <unistd.h>

#include "channel/wire/tree_notes.h"

#define MAX_REF_LENGTH 1024

static void branch_free(void *data)
{
    Branch *branch = data;
    g_free(branch->source);
    g_free(branch->tip);
    g_free(branch->destination);
    g_free(branch->replaced);
    g_free(branch->reason);
    g_free(branch->held_path);
    g_ptr_array_unref(branch->log);
    g_ptr_array_unref(branch->unshown);
    g_tree_unref(branch->paths);
    g_free(branch);
}

ChangeSet *changes_new(const Root *root, Baseline *baseline, int content)
{
    ChangeSet *set = g_new(ChangeSet, 1);
    *set = (ChangeSet){ root, baseline, content, path_map_new(g_free),
                        g_ptr_array_new_with_free_func(branch_free) };
    return set;
}

void changes_free(ChangeSet *set)
{
    if (!set)
        return;
    g_tree_unref(set->changes);
    g_ptr_array_unref(set->branches);
    g_free(set->stranded);
    g_free(set);
}

static bool take_tip(ChangeSet *set, Reader note)
{
    Reader field;
    char tip[2 * DIGEST_SIZE + 1], ref[MAX_REF_LENGTH];
    if (!reader_until(&note, ' ', &field) || !reader_to_string(field, tip, sizeof tip) ||
        (field.left != 40 && field.left != 64) || strspn(tip, "0123456789abcdef") != field.left ||
        !(reader_equals(note, "HEAD") || reader_literal(&note, "refs/heads/")) ||
        !reader_to_string(note, ref, sizeof ref))
        return false;
    for (guint i = 0; i < set->branches->len; i++)
        if (strcmp(((Branch *)set->branches->pdata[i])->tip, tip) == 0)
            return true;
    /* The rest stay unapplied, and come with the next apply. */
    if (set->branches->len == CHANGES_MAX_BRANCHES)
        return true;
    Branch *branch = g_new(Branch, 1);
    *branch = (Branch){ g_strdup(ref), g_strdup(tip), .log = g_ptr_array_new_with_free_func(g_free),
                        .paths = path_map_new(NULL), .unshown = g_ptr_array_new() };
    g_ptr_array_add(set->branches, branch);
    return true;
}

static bool take_note(ChangeSet *set, TreeIn *in, const TreeEntry *entry)
{
    g_autofree char *content = tree_in_content(in);
    if (!content)
        return false;
    set->has_stash |= strcmp(entry->path, NOTE_STASH) == 0;
    if (strcmp(entry->path, NOTE_STRANDED) == 0 && !set->stranded)
        set->stranded = g_strndup(content, TREE_MAX_PATH);
    errno = EBADMSG;
    return strcmp(entry->path, NOTE_TIP) != 0 || take_tip(set, reader_of(content, entry->size));
}

static bool keep_content(ChangeSet *set, TreeIn *in, const TreeEntry *entry)
{
    if (entry->kind != TREE_LINK)
        return tree_in_copy(in, set->content);
    g_autofree char *target = tree_in_content(in);
    if (!target)
        return false;
    errno = EBADMSG;
    return strlen(target) == entry->size &&
           fd_write_all(set->content, target, entry->size, DEADLINE_NEVER);
}

static bool take_change(ChangeSet *set, TreeIn *in, const TreeEntry *entry, Hasher *hasher)
{
    errno = EBADMSG;
    if ((entry->kind != TREE_FILE && entry->kind != TREE_LINK && entry->kind != TREE_GONE) ||
        !*entry->path || g_tree_lookup_node(set->changes, entry->path))
        return false;
    errno = E2BIG;
    set->path_bytes += strlen(entry->path);
    if (set->path_bytes > CHANGES_MAX_PATH_BYTES)
        return false;
    off_t offset = lseek(set->content, 0, SEEK_CUR);
    in->tap = (TreeTap){ hasher_add, hasher };
    bool ok = offset >= 0 && keep_content(set, in, entry);
    in->tap = (TreeTap){ 0 };
    if (!ok)
        return false;
    Change *change = g_new(Change, 1);
    *change = (Change){ .path = g_strdup(entry->path),
                        .guest = { .kind = TREE_GONE },
                        .host = { .kind = TREE_GONE },
                        .base_mark = entry->mark,
                        .offset = (uint64_t)offset,
                        .size = entry->size };
    if (entry->kind != TREE_GONE)
        change->guest = hasher_finish(hasher, entry->kind, entry->mode);
    g_tree_insert(set->changes, (char *)change->path, change);
    return true;
}

/* No file system has a file beneath a file or a link. */
static bool is_a_tree(const ChangeSet *set)
{
    changes_foreach (set, change) {
        if (change->guest.kind == TREE_GONE)
            continue;
        for (GTreeNode *node = path_map_first(set->changes, change->path); node;
             node = path_map_next(node, change->path))
            if (((Change *)g_tree_node_value(node))->guest.kind != TREE_GONE) {
                errno = EBADMSG;
                return false;
            }
    }
    return true;
}

bool changes_parse(ChangeSet *set, TreeSource *source, void *context, GError **error)
{
    g_auto(Hasher) hasher = HASHER_INIT;
    TreeIn in;
    TreeEntry entry;
    bool ok = tree_in_begin(&in, source, context);
    in.entries_left = CHANGES_MAX_ENTRIES;
    in.bytes_left = CHANGES_MAX_BYTES;
    while (ok && (ok = tree_in_next(&in, &entry)) && entry.kind != TREE_END)
        ok = entry.kind == TREE_NOTE ? take_note(set, &in, &entry)
                                     : take_change(set, &in, &entry, &hasher);
    if (ok && is_a_tree(set))
        return true;
    if (errno == ENOSPC || errno == EDQUOT)
        return fail_errno(error, "cannot keep the sandbox's changes");
    return fail(error, errno == E2BIG ? "workspace.too_large" : "workspace.damaged",
                "cannot take the sandbox's changes: %s\nNothing was written. Single files can "
                "still be fetched with 'kosa8 cp'.",
                tree_strerror(errno));
}

GBytes *changes_content(const ChangeSet *set, const Change *change, size_t max_size)
{
    size_t size = MIN(change->size, max_size);
    g_autofree char *bytes = g_malloc0(size + 1); /* A link's target is used as a string. */
    if (pread(set->content, bytes, size, (off_t)change->offset) != (ssize_t)size)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&bytes), size);
}

bool verdict_is_shown(Verdict verdict)
{
    return verdict == VERDICT_APPLY || verdict == VERDICT_HELD || verdict == VERDICT_CONFLICT;
}

GBytes *changes_settle(ChangeSet *set)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    TreeOut out;
    tree_out_begin(&out, tree_sink_array, bytes);
    bool ok = true, news = false;
    changes_foreach (set, change) {
        if (!change->written && change->verdict != VERDICT_SAME)
            continue;
        baseline_set(set->baseline, change->path, &change->guest);
        TreeEntry record = { .kind = TREE_RECORD,
                             .mark = change->guest.mark,
                             .path = change->path };
        ok = ok && tree_out_entry(&out, &record, NULL);
        news = true;
    }
    for (guint i = 0; i < set->branches->len; i++) {
        const Branch *branch = set->branches->pdata[i];
        if (!branch->written && branch->verdict != VERDICT_SAME)
            continue;
        g_string_append_printf(set->baseline->known, "%s\n", branch->tip);
        ok = ok && tree_out_note(&out, NOTE_KNOWN, branch->tip);
        news = true;
    }
    return news && ok && tree_out_end(&out) ? g_byte_array_free_to_bytes(g_steal_pointer(&bytes))
                                            : NULL;
}
