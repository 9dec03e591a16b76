#include "cli/workspace/baseline.h"

#include <errno.h>

#include "channel/wire/tree_notes.h"

#define NOTE_GIT "git"
#define NOTE_COPY "copy"
#define NOTE_HEAD "head"
#define NOTE_CONFLICT "conflict"
#define LEFT_OUT 'X'

bool version_equal(const Version *a, const Version *b)
{
    return a->kind == b->kind && memcmp(a->digest, b->digest, DIGEST_SIZE) == 0 &&
           (a->kind != TREE_FILE || ((a->mode ^ b->mode) & VERSION_MODE_BITS) == 0);
}

unsigned version_mode(const Version *version)
{
    return version->kind == TREE_LINK ? 0120000 : 0100000 | (version->mode & VERSION_MODE_BITS);
}

void hasher_clear(Hasher *hasher)
{
    g_clear_pointer(&hasher->digest, digest_free);
}

void hasher_add(void *context, const void *bytes, size_t size)
{
    Hasher *hasher = context;
    digest_add(hasher->digest, bytes, size);
    tree_mark_add(&hasher->mark, bytes, size);
}

Version hasher_finish(Hasher *hasher, TreeKind kind, unsigned mode)
{
    Version version = { kind, mode & 0777, tree_mark_finish(&hasher->mark, kind, mode) };
    digest_finish(hasher->digest, version.digest);
    return version;
}

static int compare_paths(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

GTree *path_map_new(GDestroyNotify free_value)
{
    return g_tree_new_full(compare_paths, NULL, g_free, free_value);
}

static GTreeNode *if_within(GTreeNode *node, const char *folder)
{
    return node && tree_path_is_within(g_tree_node_key(node), folder) ? node : NULL;
}

GTreeNode *path_map_first(GTree *map, const char *folder)
{
    g_autofree char *prefix = g_strconcat(folder, *folder ? "/" : "", NULL);
    return if_within(g_tree_lower_bound(map, prefix), folder);
}

GTreeNode *path_map_next(GTreeNode *node, const char *folder)
{
    return if_within(g_tree_node_next(node), folder);
}

GTreeNode *path_map_covering(GTree *map, const char *path)
{
    g_autofree char *prefix = g_strdup(path);
    for (;;) {
        GTreeNode *node = g_tree_lookup_node(map, prefix);
        char *slash = strrchr(prefix, '/');
        if (node || !slash)
            return node;
        *slash = '\0';
    }
}

static void free_string(void *string)
{
    g_string_free(string, TRUE);
}

Baseline *baseline_new(void)
{
    Baseline *baseline = g_new(Baseline, 1);
    *baseline = (Baseline){ .versions = path_map_new(g_free),
                            .left_out = path_map_new(NULL),
                            .ignores = g_ptr_array_new_with_free_func(free_string),
                            .excludes = g_string_new(NULL),
                            .known = g_string_new(NULL),
                            .copied = path_map_new(NULL),
                            .heads = path_map_new(g_free),
                            .conflicts = path_map_new(g_free) };
    return baseline;
}

void baseline_free(Baseline *baseline)
{
    if (!baseline)
        return;
    g_tree_unref(baseline->versions);
    g_tree_unref(baseline->left_out);
    g_tree_unref(baseline->copied);
    g_tree_unref(baseline->heads);
    g_tree_unref(baseline->conflicts);
    g_ptr_array_unref(baseline->ignores);
    free_string(baseline->excludes);
    free_string(baseline->known);
    g_free(baseline);
}

void baseline_set(Baseline *baseline, const char *path, const Version *version)
{
    if (version->kind == TREE_GONE)
        g_tree_remove(baseline->versions, path);
    else
        g_tree_insert(baseline->versions, g_strdup(path), g_memdup2(version, sizeof *version));
}

TreeIgnore *baseline_ignored(const Baseline *baseline)
{
    TreeIgnore *rules = NULL;
    for (guint i = 0; i < baseline->ignores->len; i++) {
        const GString *note = baseline->ignores->pdata[i];
        rules = tree_ignore_push_note(rules, note->str, note->len);
    }
    return rules;
}

bool baseline_write_notes(const Baseline *baseline, TreeOut *out)
{
    for (guint i = 0; i < baseline->ignores->len; i++) {
        const GString *note = baseline->ignores->pdata[i];
        TreeEntry entry = { .kind = TREE_NOTE, .size = note->len, .path = NOTE_IGNORE };
        if (!tree_out_entry(out, &entry, note->str))
            return false;
    }
    return tree_out_note(out, NOTE_EXCLUDE, baseline->excludes->str) &&
           tree_out_note(out, NOTE_KNOWN, baseline->known->str);
}

static void take_path_note(GTree *map, const char *content)
{
    const char *space = strchr(content, ' ');
    if (space)
        g_tree_insert(map, g_strdup(space + 1), g_strndup(content, (size_t)(space - content)));
}

static void take_note(Baseline *baseline, const TreeEntry *entry, const char *content)
{
    if (strcmp(entry->path, NOTE_IGNORE) == 0)
        g_ptr_array_add(baseline->ignores, g_string_new_len(content, (gssize)entry->size));
    else if (strcmp(entry->path, NOTE_EXCLUDE) == 0)
        g_string_append(baseline->excludes, content);
    else if (strcmp(entry->path, NOTE_KNOWN) == 0)
        g_string_append(baseline->known, content);
    else if (strcmp(entry->path, NOTE_GIT) == 0)
        baseline->has_git = true;
    else if (strcmp(entry->path, NOTE_COPY) == 0)
        g_tree_insert(baseline->copied, g_strdup(content), NULL);
    else if (strcmp(entry->path, NOTE_HEAD) == 0)
        take_path_note(baseline->heads, content);
    else if (strcmp(entry->path, NOTE_CONFLICT) == 0)
        take_path_note(baseline->conflicts, content);
}

static bool take_record(Baseline *baseline, const TreeEntry *entry, Reader content)
{
    uint8_t kind;
    errno = EBADMSG;
    if (entry->kind != TREE_RECORD || !reader_u8(&content, &kind))
        return false;
    Version version = { kind, entry->mode, entry->mark };
    if (kind == LEFT_OUT)
        g_tree_insert(baseline->left_out, g_strdup(entry->path), NULL);
    else if ((kind == TREE_FILE || kind == TREE_LINK) &&
             reader_copy(&content, version.digest, DIGEST_SIZE))
        baseline_set(baseline, entry->path, &version);
    else
        return false;
    return true;
}

Baseline *baseline_parse(GBytes *bytes, GError **error)
{
    g_autoptr(Baseline) baseline = baseline_new();
    Reader source = reader_of(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    TreeIn in;
    TreeEntry entry;
    for (bool ok = tree_in_begin(&in, tree_source_reader, &source);
         ok && tree_in_next(&in, &entry);) {
        if (entry.kind == TREE_END)
            return g_steal_pointer(&baseline);
        g_autofree char *content = tree_in_content(&in);
        if (content && entry.kind == TREE_NOTE)
            take_note(baseline, &entry, content);
        else
            ok = content && take_record(baseline, &entry, reader_of(content, entry.size));
    }
    return fail_null(error, "workspace.damaged",
                     "cannot read the record of what the sandbox was given: %s\nIts files can "
                     "still be fetched with 'kosa8 cp'.",
                     tree_strerror(errno));
}

bool tree_sink_array(void *context, const void *bytes, size_t size)
{
    g_byte_array_append(context, bytes, (guint)size);
    return true;
}

bool versions_write(GTree *map, TreeOut *out)
{
    for (GTreeNode *node = g_tree_node_first(map); node; node = g_tree_node_next(node)) {
        const Version *version = g_tree_node_value(node);
        uint8_t content[1 + DIGEST_SIZE] = { LEFT_OUT };
        TreeEntry entry = { .kind = TREE_RECORD, .size = 1, .path = g_tree_node_key(node) };
        if (version) {
            content[0] = (uint8_t)version->kind;
            memcpy(content + 1, version->digest, DIGEST_SIZE);
            entry.mode = version->mode;
            entry.mark = version->mark;
            entry.size = sizeof content;
        }
        if (!tree_out_entry(out, &entry, content))
            return false;
    }
    return true;
}

/* A note for each path, after its value and a space if it has one. */
static bool write_path_notes(GTree *map, const char *key, TreeOut *out)
{
    for (GTreeNode *node = g_tree_node_first(map); node; node = g_tree_node_next(node)) {
        const char *value = g_tree_node_value(node);
        g_autofree char *text =
            g_strconcat(value ?: "", value ? " " : "", g_tree_node_key(node), NULL);
        if (!tree_out_note(out, key, text))
            return false;
    }
    return true;
}

GBytes *baseline_format(const Baseline *baseline)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    TreeOut out;
    tree_out_begin(&out, tree_sink_array, bytes);
    if (!baseline_write_notes(baseline, &out) ||
        (baseline->has_git && !tree_out_note(&out, NOTE_GIT, "")) ||
        !write_path_notes(baseline->copied, NOTE_COPY, &out) ||
        !write_path_notes(baseline->heads, NOTE_HEAD, &out) ||
        !write_path_notes(baseline->conflicts, NOTE_CONFLICT, &out) ||
        !versions_write(baseline->versions, &out) || !versions_write(baseline->left_out, &out) ||
        !tree_out_end(&out))
        return NULL;
    return g_byte_array_free_to_bytes(g_steal_pointer(&bytes));
}
