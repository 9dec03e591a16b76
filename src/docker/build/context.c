#include "docker/build/context.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/fd.h"
#include "docker/inflate.h"
#include "sandbox/core/admission.h"

#define MAX_LINKS_FOLLOWED 40
#define ROOM_CHECK_BYTES ((uint64_t)16 << 20)
#define IMPLIED UINT64_MAX

struct Context {
    int fd;
    const char *folder; /* borrowed, while it is being read */
    uint64_t size, room;
    size_t names_size;
    GTree *entries; /* by path */
};

void context_free(Context *context)
{
    fd_close(&context->fd);
    g_tree_destroy(context->entries);
    g_free(context);
}

static int compare_paths(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

static bool keep_bytes(void *data, const void *bytes, size_t size, GError **error)
{
    Context *context = data;
    if (size > CONTEXT_MAX_SIZE - context->size)
        return fail(error, "context.too_large",
                    "the files to copy are over %d GiB\nList what the build does not need in "
                    ".dockerignore.",
                    (int)(CONTEXT_MAX_SIZE >> 30));
    context->size += size;
    if (context->size > context->room) {
        context->room = context->size + ROOM_CHECK_BYTES;
        if (!admission_check_folder(context->folder, ROOM_CHECK_BYTES, error))
            return false;
    }
    return fd_write_all(context->fd, bytes, size, DEADLINE_NEVER) ||
           fail_errno(error, "cannot keep the build's files");
}

ssize_t context_file_read(void *data, void *bytes, size_t capacity, GError **error)
{
    ContextFile *file = data;
    ssize_t size = pread(file->fd, bytes, MIN(capacity, file->left), (off_t)file->at);
    if (size < 0)
        fail_errno(error, "cannot read the build's files");
    file->at += (size_t)MAX(size, 0);
    file->left -= (size_t)MAX(size, 0);
    return size;
}

static bool read_exactly(void *file, void *bytes, size_t size)
{
    errno = ENODATA;
    return context_file_read(file, bytes, size, NULL) == (ssize_t)size;
}

/* Leaves `file` at the entry's content, which must all be there. */
static TarEvent read_header(const Context *context, uint64_t offset, TarEntry *ret,
                            ContextFile *ret_file)
{
    *ret_file = (ContextFile){ context->fd, offset, context->size - MIN(offset, context->size) };
    TarEvent event = tar_next(&(TarIn){ read_exactly, ret_file }, ret);
    if (event == TAR_GOT_ENTRY && ret->size > ret_file->left)
        return TAR_BROKEN;
    ret_file->left = event == TAR_GOT_ENTRY ? ret->size : 0;
    return event;
}

/* A ".." at the top stays there. */
static char *clean_path(const char *path, const char *folder)
{
    g_autofree char *joined = g_strconcat("/.", *path == '/' ? "" : folder, "/", path, NULL);
    return g_canonicalize_filename(joined, "/");
}

static bool add_entry(Context *context, const char *path, uint8_t type, uint64_t offset,
                      GError **error)
{
    size_t size = strlen(path) + 1;
    if (g_tree_nnodes(context->entries) >= CONTEXT_MAX_ENTRIES ||
        (context->names_size += size) > CONTEXT_MAX_NAMES_SIZE)
        return fail(error, "context.too_large",
                    "there are over %d files to copy, or their names are too long\n"
                    "List what the build does not need in .dockerignore.",
                    CONTEXT_MAX_ENTRIES);
    ContextEntry *entry = g_malloc(sizeof *entry + size);
    *entry = (ContextEntry){ offset, type };
    memcpy(entry->path, path, size);
    g_tree_replace(context->entries, entry->path, entry);
    return true;
}

static bool make_index(Context *context, GError **error)
{
    TarEntry header;
    ContextFile file;
    TarEvent event;
    if (!add_entry(context, "/", TAR_FOLDER, IMPLIED, error))
        return false;
    for (uint64_t offset = 0;
         (event = read_header(context, offset, &header, &file)) == TAR_GOT_ENTRY;
         offset = file.at + header.size + tar_padding(header.size)) {
        g_autofree char *path = clean_path(header.path, "/");
        if (!add_entry(context, path, header.type, offset, error))
            return false;
        for (char *slash; (slash = strrchr(path, '/')) != path;) {
            *slash = '\0';
            if (g_tree_lookup(context->entries, path))
                break;
            if (!add_entry(context, path, TAR_FOLDER, IMPLIED, error))
                return false;
        }
    }
    return event == TAR_GOT_END ||
           fail(error, "context.invalid", "the files to copy are not a whole tar archive");
}

Context *context_read(ApiSource *source, void *from, const char *folder, GError **error)
{
    g_autoptr(Context) context = g_new0(Context, 1);
    context->folder = folder;
    context->entries = g_tree_new_full(compare_paths, NULL, NULL, g_free);
    g_autofree char *path = g_build_filename(folder, "build.XXXXXX", NULL);
    context->fd = mkostemp(path, O_CLOEXEC);
    if (context->fd < 0 || unlink(path) < 0)
        return fail_errno_null(error, "cannot keep the build's files in %s", folder);
    return inflate_copy(source, from, keep_bytes, context, error) && make_index(context, error)
               ? g_steal_pointer(&context)
               : NULL;
}

/* The first link on the way to `path`, or else its own entry. *ret_rest is what lies beyond. */
static const ContextEntry *walk_to_link(const Context *context, const char *path,
                                        const char **ret_rest)
{
    for (const char *end = path;;) {
        end += 1 + strcspn(end + 1, "/");
        g_autofree char *part = g_strndup(path, (size_t)(end - path));
        const ContextEntry *entry = g_tree_lookup(context->entries, part);
        *ret_rest = end;
        if (!entry || entry->type == TAR_SYMLINK || !*end)
            return entry;
    }
}

const ContextEntry *context_find(const Context *context, const char *path)
{
    g_autofree char *current = clean_path(path, "/");
    for (unsigned followed = 0; followed < MAX_LINKS_FOLLOWED; followed++) {
        const char *rest;
        const ContextEntry *entry = walk_to_link(context, current, &rest);
        TarEntry header;
        if (!entry || entry->type != TAR_SYMLINK)
            return entry;
        if (read_header(context, entry->offset, &header, &(ContextFile){ 0 }) != TAR_GOT_ENTRY)
            break;
        g_autofree char *folder = g_path_get_dirname(entry->path),
                        *target = g_strconcat(header.link, rest, NULL);
        g_free(current);
        current = clean_path(target, folder);
    }
    return NULL;
}

GPtrArray *context_match(const Context *context, const char *pattern)
{
    g_autofree char *clean = clean_path(pattern, "/");
    GPtrArray *found = g_ptr_array_new();
    for (GTreeNode *node = g_tree_upper_bound(context->entries, "/"); node;
         node = g_tree_node_next(node))
        if (fnmatch(clean, g_tree_node_key(node), FNM_PATHNAME) == 0)
            g_ptr_array_add(found, g_tree_node_value(node));
    return found;
}

GPtrArray *context_beneath(const Context *context, const ContextEntry *folder)
{
    g_autofree char *prefix = g_strconcat(folder->path, folder->path[1] ? "/" : "", NULL);
    GPtrArray *found = g_ptr_array_new();
    for (GTreeNode *node = g_tree_upper_bound(context->entries, prefix);
         node && g_str_has_prefix(g_tree_node_key(node), prefix); node = g_tree_node_next(node))
        g_ptr_array_add(found, g_tree_node_value(node));
    return found;
}

bool context_open(const Context *context, const ContextEntry *entry, TarEntry *ret_header,
                  ContextFile *ret_file, GError **error)
{
    if (entry->offset == IMPLIED) {
        *ret_header = (TarEntry){ .type = TAR_FOLDER, .mode = 0755 };
        *ret_file = (ContextFile){ context->fd };
        return true;
    }
    bool read = read_header(context, entry->offset, ret_header, ret_file) == TAR_GOT_ENTRY;
    if (read && ret_header->type == TAR_HARD_LINK) {
        g_autofree char *path = clean_path(ret_header->link, "/");
        const ContextEntry *original = g_tree_lookup(context->entries, path);
        read = original && original->type == TAR_FILE &&
               read_header(context, original->offset, ret_header, ret_file) == TAR_GOT_ENTRY;
    }
    return read || fail(error, "context.invalid", "%.200s is a link to no file in the archive",
                        entry->path);
}
