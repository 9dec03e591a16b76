#include "cli/workspace/review.h"

#define NOTE_COMMIT "commit"
#define NOTE_PENDING "pending"

void review_free(Review *review)
{
    if (!review)
        return;
    g_tree_unref(review->files);
    g_tree_unref(review->commits);
    g_free(review);
}

static bool take_entry(Review *review, const TreeEntry *entry, const char *content)
{
    if (entry->kind == TREE_NOTE) {
        review->is_pending |= strcmp(entry->path, NOTE_PENDING) == 0;
        if (strcmp(entry->path, NOTE_COMMIT) == 0)
            g_tree_insert(review->commits, g_strdup(content), NULL);
        return true;
    }
    Reader fields = reader_of(content, entry->size);
    Version version = { .mode = entry->mode };
    uint8_t kind;
    if (!reader_u8(&fields, &kind) || !reader_copy(&fields, version.digest, DIGEST_SIZE))
        return false;
    version.kind = kind;
    g_tree_insert(review->files, g_strdup(entry->path), g_memdup2(&version, sizeof version));
    return true;
}

Review *review_parse(GBytes *bytes, GError **error)
{
    g_autoptr(Review) review = g_new(Review, 1);
    *review = (Review){ path_map_new(g_free), path_map_new(NULL) };
    Reader source = reader_of(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    if (source.left == 0)
        return g_steal_pointer(&review);
    TreeIn in;
    TreeEntry entry;
    for (bool ok = tree_in_begin(&in, tree_source_reader, &source);
         ok && tree_in_next(&in, &entry);) {
        if (entry.kind == TREE_END)
            return g_steal_pointer(&review);
        g_autofree char *content = tree_in_content(&in);
        ok = content && take_entry(review, &entry, content);
    }
    return fail_null(error, "workspace.damaged",
                     "cannot read the record of the last diff\nRun 'kosa8 diff' again.");
}

GBytes *review_format(const Review *review)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    TreeOut out;
    tree_out_begin(&out, tree_sink_array, bytes);
    bool ok = !review->is_pending || tree_out_note(&out, NOTE_PENDING, "");
    for (GTreeNode *node = g_tree_node_first(review->commits); node; node = g_tree_node_next(node))
        ok = ok && tree_out_note(&out, NOTE_COMMIT, g_tree_node_key(node));
    return ok && versions_write(review->files, &out) && tree_out_end(&out)
               ? g_byte_array_free_to_bytes(g_steal_pointer(&bytes))
               : NULL;
}

static bool is_whole(const char *const *paths)
{
    return paths_select(paths, "");
}

static void forget_selected(Review *review, const char *const *paths)
{
    g_autoptr(GPtrArray) doomed = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(review->files); node; node = g_tree_node_next(node))
        if (paths_select(paths, g_tree_node_key(node)))
            g_ptr_array_add(doomed, g_tree_node_key(node));
    for (guint i = 0; i < doomed->len; i++)
        g_tree_remove(review->files, doomed->pdata[i]);
    if (is_whole(paths))
        g_tree_remove_all(review->commits);
}

static bool is_empty(const Review *review)
{
    return !g_tree_nnodes(review->files) && !g_tree_nnodes(review->commits);
}

void review_note_shown(Review *review, const ChangeSet *set, const char *const *paths)
{
    forget_selected(review, paths);
    changes_foreach (set, change)
        if (verdict_is_shown(change->verdict))
            g_tree_insert(review->files, g_strdup(change->path),
                          g_memdup2(&change->guest, sizeof change->guest));
    for (guint i = 0; i < set->branches->len; i++) {
        const Branch *branch = set->branches->pdata[i];
        if (verdict_is_shown(branch->verdict))
            g_tree_insert(review->commits, g_strdup(branch->tip), NULL);
    }
    /* An empty diff approves nothing, like no diff at all. */
    review->is_pending = !is_empty(review);
}

/* What stayed behind is kept, so that it cannot change before it is allowed. */
void review_note_applied(Review *review, const ChangeSet *set, const char *const *paths)
{
    g_autoptr(GTree) before = g_steal_pointer(&review->files);
    review->files = path_map_new(g_free);
    for (GTreeNode *node = g_tree_node_first(before); node; node = g_tree_node_next(node)) {
        const Change *change = g_tree_lookup(set->changes, g_tree_node_key(node));
        if (change && !change->written && change->verdict != VERDICT_SAME)
            g_tree_insert(review->files, g_strdup(change->path),
                          g_memdup2(g_tree_node_value(node), sizeof(Version)));
    }
    bool branch_waits = false;
    for (guint i = 0; i < set->branches->len; i++) {
        const Branch *branch = set->branches->pdata[i];
        branch_waits |= !branch->written && branch->verdict != VERDICT_SAME;
        if (branch->written)
            g_tree_remove(review->commits, branch->tip);
    }
    if (!branch_waits)
        g_tree_remove_all(review->commits);
    review->is_pending &= !is_whole(paths) && !is_empty(review);
}

static bool has_tip(const ChangeSet *set, const char *tip)
{
    for (guint i = 0; i < set->branches->len; i++)
        if (strcmp(((Branch *)set->branches->pdata[i])->tip, tip) == 0)
            return true;
    return false;
}

/* Leaving out a part of a change can do as much harm as adding one. */
static const char *find_withdrawn(const Review *review, const ChangeSet *set,
                                  const char *const *paths)
{
    for (GTreeNode *node = g_tree_node_first(review->files); node; node = g_tree_node_next(node)) {
        const Change *change = g_tree_lookup(set->changes, g_tree_node_key(node));
        if (paths_select(paths, g_tree_node_key(node)) &&
            !(change && version_equal(&change->guest, g_tree_node_value(node))))
            return g_tree_node_key(node);
    }
    for (GTreeNode *node = g_tree_node_first(review->commits); node; node = g_tree_node_next(node))
        if (is_whole(paths) && !has_tip(set, g_tree_node_key(node)))
            return g_tree_node_key(node);
    return NULL;
}

/* Coming back for what was held is still acting on the diff that showed it. */
static bool is_binding(const Review *review, const ChangeSet *set)
{
    changes_foreach (set, change)
        if (change->verdict == VERDICT_APPLY && change->is_sensitive && !is_empty(review))
            return true;
    return review->is_pending;
}

const char *review_find_difference(const Review *review, const ChangeSet *set,
                                   const char *const *paths)
{
    bool binding = is_binding(review, set);
    changes_foreach (set, change) {
        const Version *shown = g_tree_lookup(review->files, change->path);
        if (change->verdict == VERDICT_APPLY &&
            (shown ? !version_equal(shown, &change->guest) : binding))
            return change->path;
    }
    for (guint i = 0; i < set->branches->len; i++) {
        const Branch *branch = set->branches->pdata[i];
        if (branch->verdict == VERDICT_APPLY && !g_tree_lookup_node(review->commits, branch->tip) &&
            (binding || g_tree_nnodes(review->commits)))
            return branch->tip;
    }
    return review->is_pending ? find_withdrawn(review, set, paths) : NULL;
}
