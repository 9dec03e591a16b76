#include "imager/tree.h"

#include <limits.h>

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define LINKS_MAX 40

typedef struct Node Node;
struct Node {
    Node *parent;
    Inode *inode;
    GTree *children; /* of Node by name, in a folder */
    unsigned layer;  /* the last that added it, or anything beneath it */
    unsigned depth;
    size_t path_length;
};

struct LayerTree {
    Node *root;
    unsigned layer;
    size_t entries;
};

static int compare_names(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

Inode *inode_new(void)
{
    return g_rc_box_new0(Inode);
}

static void inode_clear(void *data)
{
    Inode *inode = data;
    g_free(inode->target);
    g_free(inode->written_path);
    g_clear_pointer(&inode->attributes, g_tree_unref);
}

void inode_unref(Inode *inode)
{
    if (inode)
        g_rc_box_release_full(inode, inode_clear);
}

void inode_set_attribute(Inode *inode, const char *name, const void *value, size_t size)
{
    if (!inode->attributes)
        inode->attributes =
            g_tree_new_full(compare_names, NULL, g_free, (GDestroyNotify)g_bytes_unref);
    g_tree_replace(inode->attributes, g_strdup(name), g_bytes_new(value, size));
}

static void node_free(void *data)
{
    Node *node = data;
    g_clear_pointer(&node->children, g_tree_unref);
    inode_unref(node->inode);
    g_free(node);
}

static Node *node_new(Inode *inode)
{
    Node *node = g_new0(Node, 1);
    node->inode = g_rc_box_acquire(inode);
    if (S_ISDIR(inode->mode))
        node->children = g_tree_new_full(compare_names, NULL, g_free, node_free);
    return node;
}

static Inode *plain_folder(void)
{
    Inode *inode = inode_new();
    inode->mode = S_IFDIR | 0755;
    return inode;
}

LayerTree *layer_tree_new(void)
{
    g_autoptr(Inode) inode = plain_folder();
    LayerTree *tree = g_new0(LayerTree, 1);
    tree->root = node_new(inode);
    tree->root->parent = tree->root;
    return tree;
}

void layer_tree_free(LayerTree *tree)
{
    if (!tree)
        return;
    node_free(tree->root);
    g_free(tree);
}

void layer_tree_begin_layer(LayerTree *tree)
{
    tree->layer++;
}

static bool fail_entry(const char *path, const char *reason, GError **error)
{
    return fail(error, "image.damaged", "a layer is not valid: %.200s %s\nBuild the image again.",
                path, reason);
}

static bool count_entry(LayerTree *tree, GError **error)
{
    return ++tree->entries <= LAYER_TREE_ENTRIES_MAX ||
           fail(error, "image.too_large", "the image's layers hold more than %d files",
                LAYER_TREE_ENTRIES_MAX);
}

static void touch(const LayerTree *tree, Node *node)
{
    for (; node->layer != tree->layer; node = node->parent)
        node->layer = tree->layer;
}

static void replace_inode(const LayerTree *tree, Node *node, Inode *inode)
{
    g_autoptr(Inode) old = node->inode;
    node->inode = g_rc_box_acquire(inode);
    touch(tree, node);
}

/* A folder over a folder keeps what that holds. Anything else replaces what was there. */
static Node *put(LayerTree *tree, Node *folder, const char *name, Inode *inode, GError **error)
{
    Node *node = g_tree_lookup(folder->children, name);
    if (node && node->children && S_ISDIR(inode->mode)) {
        replace_inode(tree, node, inode);
        return node;
    }
    size_t path_length = folder->path_length + 1 + strlen(name);
    if (strlen(name) > NAME_MAX || path_length >= PATH_MAX ||
        folder->depth >= LAYER_TREE_DEPTH_MAX) {
        fail_entry(name, "has too long a name or path", error);
        return NULL;
    }
    node = node_new(inode);
    node->parent = folder;
    node->depth = folder->depth + 1;
    node->path_length = path_length;
    g_tree_replace(folder->children, g_strdup(name), node);
    touch(tree, node);
    return node;
}

typedef struct {
    LayerTree *tree;
    bool makes_folders;
    unsigned links;
} Walk;

/* The folder that `path` names from `at`. NULL with no error if there is none and none is made. */
static Node *resolve(Walk *walk, Node *at, const char *path, // NOLINT(misc-no-recursion)
                     GError **error)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    at = path[0] == '/' ? walk->tree->root : at;
    for (char **name = names; at && *name; name++) {
        if (!**name || g_str_equal(*name, "."))
            continue;
        Node *next = g_str_equal(*name, "..") ? at->parent : g_tree_lookup(at->children, *name);
        if (!next && walk->makes_folders) {
            g_autoptr(Inode) inode = plain_folder();
            next = count_entry(walk->tree, error) ? put(walk->tree, at, *name, inode, error) : NULL;
        } else if (next && next->inode->target && ++walk->links <= LINKS_MAX) {
            next = resolve(walk, at, next->inode->target, error);
        } else if (next && !next->children) {
            if (walk->makes_folders)
                fail_entry(*name, "is used as a folder, but leads to none", error);
            next = NULL;
        }
        at = next;
    }
    return at;
}

/* Splits a path from an archive. Its own ".." are taken as text, and none climbs above the root. */
static Node *find_folder(Walk walk, const char *path, char **ret_name, GError **error)
{
    g_autofree char *rooted = g_strconcat("/./", path, NULL);
    g_autofree char *clean = g_canonicalize_filename(rooted, NULL);
    char *slash = strrchr(clean, '/');
    *ret_name = g_strdup(&slash[1]);
    *slash = '\0';
    return resolve(&walk, walk.tree->root, clean, error);
}

static void hide(const LayerTree *tree, Node *folder, const char *name);

static void hide_children(const LayerTree *tree, Node *folder) // NOLINT(misc-no-recursion)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (GTreeNode *at = g_tree_node_first(folder->children); at; at = g_tree_node_next(at))
        g_ptr_array_add(names, g_tree_node_key(at));
    for (unsigned i = 0; i < names->len; i++)
        hide(tree, folder, g_ptr_array_index(names, i));
}

static void hide(const LayerTree *tree, Node *folder, const char *name) // NOLINT(misc-no-recursion)
{
    Node *node = g_tree_lookup(folder->children, name);
    if (node && node->layer != tree->layer)
        g_tree_remove(folder->children, name);
    else if (node && node->children)
        hide_children(tree, node);
}

static Inode *find_linked(LayerTree *tree, const char *link, GError **error)
{
    g_autofree char *name = NULL;
    Node *folder = find_folder((Walk){ tree }, link, &name, NULL);
    const Node *node = folder ? g_tree_lookup(folder->children, name) : NULL;
    if (node && !node->children)
        return g_rc_box_acquire(node->inode);
    fail_entry(link, "is the target of a hard link, but is no file in the image", error);
    return NULL;
}

bool layer_tree_apply(LayerTree *tree, const char *path, Inode *inode, const char *link,
                      GError **error)
{
    if (!count_entry(tree, error))
        return false;
    if (strlen(path) >= PATH_MAX || (link && strlen(link) >= PATH_MAX) ||
        (inode->target && (!*inode->target || strlen(inode->target) >= PATH_MAX)))
        return fail_entry(path, "has too long a path, or links to nothing", error);
    g_autofree char *name = NULL;
    Node *folder = find_folder((Walk){ tree }, path, &name, NULL);
    if (g_str_has_prefix(name, WHITEOUT)) {
        if (folder && g_str_equal(name, OPAQUE))
            hide_children(tree, folder);
        else if (folder)
            hide(tree, folder, &name[strlen(WHITEOUT)]);
        return true;
    }
    if (!*name) {
        if (link || !S_ISDIR(inode->mode))
            return fail_entry(path, "would replace the root", error);
        replace_inode(tree, tree->root, inode);
        return true;
    }
    g_autoptr(Inode) content = link ? find_linked(tree, link, error) : g_rc_box_acquire(inode);
    if (content && !folder) {
        g_clear_pointer(&name, g_free);
        folder = find_folder((Walk){ tree, .makes_folders = true }, path, &name, error);
    }
    return content && folder && put(tree, folder, name, content, error);
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool visit_node(const Node *node, const char *path, LayerTreeVisitor *visit, void *context,
                       GError **error)
{
    if (!visit(context, path, node->inode, error))
        return false;
    for (GTreeNode *at = node->children ? g_tree_node_first(node->children) : NULL; at;
         at = g_tree_node_next(at)) {
        g_autofree char *below = g_strconcat(path, "/", g_tree_node_key(at), NULL);
        if (!visit_node(g_tree_node_value(at), below, visit, context, error))
            return false;
    }
    return true;
}

bool layer_tree_walk(const LayerTree *tree, LayerTreeVisitor *visit, void *context, GError **error)
{
    return visit_node(tree->root, ".", visit, context, error);
}
