/* context.h - a tar archive that a build copies from, kept whole in a file without a name.
 *
 * Nothing in it is unpacked on the host, so no name or link in it can lead anywhere. */
#pragma once

#include "channel/wire/tar.h"
#include "http/client.h"

#define CONTEXT_MAX_SIZE (UINT64_C(16) << 30)
#define CONTEXT_MAX_ENTRIES 1000000
#define CONTEXT_MAX_NAMES_SIZE ((size_t)128 << 20)

typedef struct Context Context;

typedef struct {
    uint64_t offset; /* of its header */
    uint8_t type;
    char path[]; /* absolute, with no "." or ".." */
} ContextEntry;

/* Reads all of a plain or gzipped archive, keeping it in `folder`. */
Context *context_read(ApiSource *source, void *from, const char *folder, GError **error);
void context_free(Context *context);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Context, context_free)

/* Follows links, within the archive. A folder that is only implied is found too. NULL if none. */
const ContextEntry *context_find(const Context *context, const char *path);
/* Both borrow their entries, sorted by path: those that match a glob; those beneath a folder. */
GPtrArray *context_match(const Context *context, const char *pattern);
GPtrArray *context_beneath(const Context *context, const ContextEntry *folder);

typedef struct {
    int fd;
    uint64_t at, left;
} ContextFile;

/* A hard link is opened as the file that it names. */
MUST_USE bool context_open(const Context *context, const ContextEntry *entry, TarEntry *ret_header,
                           ContextFile *ret_file, GError **error);
/* An ApiSource. */
MUST_USE ssize_t context_file_read(void *file, void *bytes, size_t capacity, GError **error);
