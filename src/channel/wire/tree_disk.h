/* tree_disk.h - between a tree stream and a file system, following no link. These set errno. */
#pragma once

#include <dirent.h>

#include "channel/wire/tree.h"

/* A path that grows and shrinks during a walk. After a failure it names the culprit. */
typedef struct {
    char text[TREE_MAX_PATH + 1];
    size_t length;
} TreePath;

MUST_USE bool tree_path_push(TreePath *path, const char *name);
void tree_path_cut(TreePath *path, size_t length);

bool tree_same_file(const struct stat *a, const struct stat *b);
DIR *tree_open_folder(int parent, const char *name);
void tree_close_folder(DIR **folder);
#define auto_folder __attribute__((cleanup(tree_close_folder))) DIR *
/* Skips "." and "..". NULL at the end, with errno 0, and after a failure. */
const struct dirent *tree_read_folder(DIR *folder);

/* Sends the file or link `name`, whose lstat() is *info, with the path and mark in *entry. Fills in
 * the rest of *entry. */
MUST_USE bool tree_pack_leaf(TreeOut *out, int parent, const char *name, const struct stat *info,
                             TreeEntry *entry);

typedef struct {
    TreeOut *out;
    struct stat avoid; /* a folder to skip */
    TreePath path;     /* what `name` is called in the stream */
    uint64_t skipped;  /* devices, sockets, pipes and the avoided folder */
} TreePack;

/* Sends `name` and everything beneath it, each folder before what it holds. */
MUST_USE bool tree_pack(TreePack *pack, int parent, const char *name);

/* The entry with the path "" becomes `name` in `parent`. The umask should be 0. */
typedef struct {
    int parent;
    const char *name;
    struct stat avoid; /* a folder never to enter: EPERM */
    bool set_owner;
    uid_t owner;
    gid_t group;
    /* If set, tree_unpack_rest() passes over the entries that it turns down. */
    bool (*wants)(void *context, const TreeEntry *entry);
    void *context;

    bool begun;
    size_t depth;
    char path[TREE_MAX_PATH + 1]; /* of the innermost open folder */
    struct {
        int fd;
        size_t path_length;
        bool created;
        unsigned mode;
        int64_t time;
    } open[TREE_MAX_DEPTH + 1];
} TreeUnpack;

/* Writes a file, folder or link, and ignores a note. The entry's folder must still be open: no
 * path is ever resolved, only single names. `ret_info` may be NULL. */
MUST_USE bool tree_unpack(TreeUnpack *unpack, TreeIn *in, const TreeEntry *entry,
                          struct stat *ret_info);
/* Gives the open folders their modes and closes them. Call it after a failure too. */
bool tree_unpack_finish(TreeUnpack *unpack);
