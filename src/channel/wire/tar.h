/* tar.h - tar archives as Docker's clients send and expect them. Needs no GLib, and no heap. */
#pragma once

#include "base/reader.h"
#include "base/writer.h"

#define TAR_BLOCK ((size_t)512)
#define TAR_PATH_SIZE 4096
#define TAR_XATTRS_SIZE 8192
#define TAR_MAX_HEADER (4 * TAR_BLOCK + 2 * (size_t)TAR_PATH_SIZE + TAR_XATTRS_SIZE)
#define TAR_MAX_EXTENSION 65536

enum {
    TAR_FILE = '0',
    TAR_HARD_LINK = '1',
    TAR_SYMLINK = '2',
    TAR_CHARACTER = '3',
    TAR_BLOCK_DEVICE = '4',
    TAR_FOLDER = '5',
    TAR_FIFO = '6',
};

typedef struct {
    char path[TAR_PATH_SIZE], link[TAR_PATH_SIZE]; /* as the archive has them: ".." and all */
    uint8_t type;
    uint64_t mode, uid, gid, major, minor, mtime;
    uint64_t size;                   /* 0 unless it is a file */
    uint8_t xattrs[TAR_XATTRS_SIZE]; /* as pax records */
    size_t xattrs_size;
} TarEntry;

/* False if there is no room. */
MUST_USE bool tar_add_xattr(TarEntry *entry, Reader name, Reader value);
/* `xattrs` starts as all of an entry's. False at their end. */
MUST_USE bool tar_next_xattr(Reader *xattrs, Reader *ret_name, Reader *ret_value);

/* Reads exactly `size` bytes. If none at all were left, errno is ENODATA. */
typedef bool TarSource(void *context, void *bytes, size_t size);

typedef struct {
    TarSource *source;
    void *context;
    uint64_t left, padding; /* of the current entry */
} TarIn;

typedef enum {
    TAR_GOT_ENTRY,
    TAR_GOT_END,
    TAR_BROKEN,
} TarEvent;

/* Skips what is left of the entry before. Reads ustar, GNU long names and pax. */
MUST_USE TarEvent tar_next(TarIn *in, TarEntry *ret);
/* The next bytes of the current entry: at most in->left. */
MUST_USE bool tar_read(TarIn *in, void *bytes, size_t size);

/* Adds at most TAR_MAX_HEADER bytes. The content follows, and then tar_padding() zeros. */
void tar_put_header(Writer *out, const TarEntry *entry);
size_t tar_padding(uint64_t size);
/* Enough for any padding, and exactly the end of an archive. */
extern const uint8_t tar_zeros[2 * TAR_BLOCK];
