/* tree.h - an image's files in memory, as its layers leave them. No I/O.
 *
 * Every path resolves inside the tree, as it would for a process whose root it is. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

#define LAYER_TREE_ENTRIES_MAX 4000000
#define LAYER_TREE_DEPTH_MAX 512

typedef struct {
    mode_t mode;
    uint32_t uid, gid;
    int64_t time, size;
    dev_t device;
    char *target;       /* of a symbolic link */
    GTree *attributes;  /* of GBytes by name, or NULL */
    uint64_t entry;     /* which entry of all the layers made it, from 1 */
    char *written_path; /* for the writer: the first name that it gave this */
} Inode;

Inode *inode_new(void);
void inode_unref(Inode *inode);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inode, inode_unref)
void inode_set_attribute(Inode *inode, const char *name, const void *value, size_t size);

typedef struct LayerTree LayerTree;

LayerTree *layer_tree_new(void);
void layer_tree_free(LayerTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LayerTree, layer_tree_free)

/* A whiteout hides only what was added before the last of these. */
void layer_tree_begin_layer(LayerTree *tree);
/* Adds `inode`, or another name for the file `link`, or applies the whiteout that `path` names. */
MUST_USE bool layer_tree_apply(LayerTree *tree, const char *path, Inode *inode, const char *link,
                               GError **error);

/* Sees each folder before what it holds. The root's path is ".". */
typedef bool LayerTreeVisitor(void *context, const char *path, Inode *inode, GError **error);
MUST_USE bool layer_tree_walk(const LayerTree *tree, LayerTreeVisitor *visit, void *context,
                              GError **error);
