/* baseline.h - the host's own record of which versions of its files the guest was given. */
#pragma once

#include "channel/wire/tree_ignore.h"
#include "channel/wire/tree_mark.h"
#include "crypto/digest.h"

/* Bits of a mode that count as a change. The other two follow each side's umask. */
#define VERSION_MODE_BITS 0755

typedef struct {
    TreeKind kind; /* TREE_FILE or TREE_LINK; TREE_GONE if absent; TREE_FOLDER for anything else */
    unsigned mode;
    uint64_t mark; /* what the guest calls it */
    uint8_t digest[DIGEST_SIZE];
} Version;

bool version_equal(const Version *a, const Version *b);
/* The mode of a file or link, as git writes it. */
unsigned version_mode(const Version *version);

/* Works out a Version from content on its way past. */
typedef struct {
    Digest *digest;
    TreeMark mark;
} Hasher;

#define HASHER_INIT                                                                                \
    {                                                                                              \
        .digest = digest_new()                                                                     \
    }
void hasher_clear(Hasher *hasher);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Hasher, hasher_clear)
/* Suits a TreeTap; the context is a Hasher. */
void hasher_add(void *context, const void *bytes, size_t size);
Version hasher_finish(Hasher *hasher, TreeKind kind, unsigned mode);

/* A sorted map that owns its keys, which are strings, and its values. Unlike a hash table, it stays
 * fast whatever names a guest picks. */
GTree *path_map_new(GDestroyNotify free_value);
/* The first node beneath `folder`, and the next after `node`; NULL at the end. */
GTreeNode *path_map_first(GTree *map, const char *folder);
GTreeNode *path_map_next(GTreeNode *node, const char *folder);
/* The node of `path` or of a folder above it, or NULL. */
GTreeNode *path_map_covering(GTree *map, const char *path);

typedef struct {
    GTree *versions;    /* path to Version */
    GTree *left_out;    /* paths of files and folders */
    GPtrArray *ignores; /* of GString, each an "ignore" note */
    GString *excludes, *known;
    GTree *copied;    /* the paths of --copy */
    GTree *heads;     /* the path of each .git, to the host's HEAD that the guest last followed */
    GTree *conflicts; /* those that the last sync named, to the host's mode and SHA-256 then */
    bool has_git;
} Baseline;

Baseline *baseline_new(void);
void baseline_free(Baseline *baseline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Baseline, baseline_free)

/* A version that is gone removes the path. */
void baseline_set(Baseline *baseline, const char *path, const Version *version);
/* The rules of the "ignore" notes. Free with tree_ignore_pop(). */
TreeIgnore *baseline_ignored(const Baseline *baseline);
/* The notes that the guest needs too. */
MUST_USE bool baseline_write_notes(const Baseline *baseline, TreeOut *out);

Baseline *baseline_parse(GBytes *bytes, GError **error);
/* NULL if it is past the limits of a tree stream. */
GBytes *baseline_format(const Baseline *baseline);

/* A record for each path in `map`; a NULL version is a path that was left out. */
MUST_USE bool versions_write(GTree *map, TreeOut *out);

/* A TreeSink that appends to a GByteArray. */
TreeSink tree_sink_array;
