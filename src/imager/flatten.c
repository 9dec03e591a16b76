/* The first reading of the layers builds the tree. The second copies the files that are left. */
#include "imager/flatten.h"

#include "imager/jobs.h"
#include "imager/tar_input.h"
#include "imager/tree.h"

#define PART_SIZE 131072

typedef struct {
    LayerTree *tree;
    uint64_t entries; /* read so far */
    uint64_t budget;
    struct archive *output;
    GHashTable *awaited; /* regular files, by the entry that holds their bytes */
    uint8_t part[PART_SIZE];
} Flattener;

typedef bool EntryHandler(Flattener *flattener, TarInput *input, struct archive_entry *entry,
                          GError **error);

/* squashfs holds no others, and the overlay's own would redirect the guest's lookups. */
static bool keeps_attribute(const char *name)
{
    return g_str_has_prefix(name, "user.") || g_str_has_prefix(name, "security.") ||
           (g_str_has_prefix(name, "trusted.") && !g_str_has_prefix(name, "trusted.overlay."));
}

static Inode *inode_of(struct archive_entry *entry)
{
    Inode *inode = inode_new();
    inode->mode = archive_entry_mode(entry);
    inode->uid = (uint32_t)archive_entry_uid(entry);
    inode->gid = (uint32_t)archive_entry_gid(entry);
    inode->time = CLAMP(archive_entry_mtime(entry), 0, UINT32_MAX);
    inode->size = S_ISREG(inode->mode) ? archive_entry_size(entry) : 0;
    inode->device = archive_entry_rdev(entry);
    if (S_ISLNK(inode->mode))
        inode->target = g_strdup(archive_entry_symlink(entry) ? archive_entry_symlink(entry) : "");
    const char *name;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (keeps_attribute(name))
            inode_set_attribute(inode, name, value, size);
    return inode;
}

static bool add_to_tree(Flattener *flattener, TarInput *input, struct archive_entry *entry,
                        GError **error)
{
    g_autoptr(Inode) inode = inode_of(entry);
    inode->entry = flattener->entries;
    if (archive_entry_uid(entry) != inode->uid || archive_entry_gid(entry) != inode->gid)
        return fail(error, "image.damaged", "a layer is not valid: %.200s has an impossible owner",
                    archive_entry_pathname(entry));
    return layer_tree_apply(flattener->tree, archive_entry_pathname(entry), inode,
                            archive_entry_hardlink(entry), error);
}

static bool fail_output(const Flattener *flattener, GError **error)
{
    const char *reason = archive_error_string(flattener->output);
    return fail(error, "imager.failed", "cannot write the image's files: %s", reason ? reason : "");
}

static bool write_header(Flattener *flattener, const char *path, const Inode *inode,
                         const char *link, GError **error)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, path);
    archive_entry_set_mode(entry, inode->mode);
    archive_entry_set_uid(entry, inode->uid);
    archive_entry_set_gid(entry, inode->gid);
    archive_entry_set_mtime(entry, inode->time, 0);
    archive_entry_set_rdev(entry, inode->device);
    archive_entry_set_size(entry, link ? 0 : inode->size);
    if (link)
        archive_entry_copy_hardlink(entry, link);
    else if (inode->target)
        archive_entry_copy_symlink(entry, inode->target);
    for (GTreeNode *at = inode->attributes && !link ? g_tree_node_first(inode->attributes) : NULL;
         at; at = g_tree_node_next(at)) {
        size_t size;
        const void *value = g_bytes_get_data(g_tree_node_value(at), &size);
        archive_entry_xattr_add_entry(entry, g_tree_node_key(at), size ? value : "", size);
    }
    int status = archive_write_header(flattener->output, entry);
    archive_entry_free(entry);
    return status >= ARCHIVE_WARN || fail_output(flattener, error);
}

static bool write_without_bytes(void *context, const char *path, Inode *inode, GError **error)
{
    Flattener *flattener = context;
    if (inode->written_path)
        return true;
    inode->written_path = g_strdup(path);
    if (inode->size == 0)
        return write_header(flattener, path, inode, NULL, error);
    g_hash_table_insert(flattener->awaited, GSIZE_TO_POINTER(inode->entry), inode);
    return true;
}

static bool copy_if_awaited(Flattener *flattener, TarInput *input, struct archive_entry *entry,
                            GError **error)
{
    const Inode *inode =
        g_hash_table_lookup(flattener->awaited, GSIZE_TO_POINTER(flattener->entries));
    if (!inode)
        return true;
    if (!write_header(flattener, inode->written_path, inode, NULL, error))
        return false;
    ssize_t size;
    while ((size = tar_input_read(input, flattener->part, PART_SIZE, error)) > 0)
        if (archive_write_data(flattener->output, flattener->part, (size_t)size) < 0)
            return fail_output(flattener, error);
    return size == 0;
}

static bool write_other_names(void *flattener, const char *path, Inode *inode, GError **error)
{
    return g_str_equal(path, inode->written_path) ||
           write_header(flattener, path, inode, inode->written_path, error);
}

static json_t *read_layers(Flattener *flattener, const Flattening *request, EntryHandler *handle,
                           GError **error)
{
    g_autoptr(json_t) diff_ids = json_array();
    flattener->entries = 0;
    flattener->budget = request->limit;
    for (unsigned i = 0; i < request->layer_count; i++) {
        g_autoptr(TarInput) input =
            tar_input_open(request->first_layer + (int)i, &flattener->budget, error);
        layer_tree_begin_layer(flattener->tree);
        struct archive_entry *entry = NULL;
        bool ok = input != NULL;
        while (ok && (ok = tar_input_next(input, &entry, error)) && entry) {
            flattener->entries++;
            ok = handle(flattener, input, entry, error);
        }
        g_autofree char *diff_id = ok ? tar_input_finish(input, error) : NULL;
        if (!diff_id)
            return NULL;
        json_array_append_new(diff_ids, json_string(diff_id));
    }
    return g_steal_pointer(&diff_ids);
}

static bool write_archive(Flattener *flattener, const Flattening *request, GError **error)
{
    struct archive *output = flattener->output;
    if (archive_write_set_format_pax_restricted(output) != ARCHIVE_OK ||
        archive_write_set_options(output, "hdrcharset=BINARY,xattrheader=LIBARCHIVE") !=
            ARCHIVE_OK ||
        archive_write_set_bytes_per_block(output, PART_SIZE) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(output, 1) != ARCHIVE_OK ||
        archive_write_open_fd(output, request->output) != ARCHIVE_OK)
        return fail_output(flattener, error);
    if (!layer_tree_walk(flattener->tree, write_without_bytes, flattener, error))
        return false;
    g_autoptr(json_t) again = read_layers(flattener, request, copy_if_awaited, error);
    return again && layer_tree_walk(flattener->tree, write_other_names, flattener, error) &&
           (archive_write_close(output) == ARCHIVE_OK || fail_output(flattener, error));
}

json_t *flatten(const Flattening *request, GError **error)
{
    g_autoptr(LayerTree) tree = layer_tree_new();
    g_autoptr(GHashTable) awaited = g_hash_table_new(NULL, NULL);
    g_autofree Flattener *flattener = g_new0(Flattener, 1);
    flattener->tree = tree;
    flattener->awaited = awaited;
    flattener->output = archive_write_new();
    g_autoptr(json_t) diff_ids = read_layers(flattener, request, add_to_tree, error);
    bool written = diff_ids && write_archive(flattener, request, error);
    archive_write_free(flattener->output);
    return written ? g_steal_pointer(&diff_ids) : NULL;
}

json_t *job_flatten(const json_t *request, const char *credentials, GError **error)
{
    Flattening flattening = { IMAGER_FIRST_INPUT, (unsigned)json_get_integer(request, "layers", 0),
                              (uint64_t)json_get_integer(request, "limit", 0), IMAGER_OUTPUT };
    json_t *diff_ids = flatten(&flattening, error);
    return diff_ids ? json_pack("{so}", "diff_ids", diff_ids) : NULL;
}
