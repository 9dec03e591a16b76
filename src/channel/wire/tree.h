/* tree.h - the tree stream: files, folders, links and notes, one entry after another.
 *
 * docs/workspace.md gives the bytes. These set errno and need no GLib, so the guest uses them. */
#pragma once

#include <sys/stat.h>

#include "base/fd.h"

#define TREE_VERSION 1
#define TREE_MAX_PATH 4095
#define TREE_MAX_DEPTH 200
#define TREE_MAX_NOTE ((size_t)16 << 20)
#define TREE_MAX_ENTRIES 2000000
#define TREE_MAX_BYTES ((uint64_t)64 << 30)
#define TREE_BUFFER_SIZE 65536

typedef enum {
    TREE_FILE = 'F',
    TREE_FOLDER = 'D',
    TREE_LINK = 'L',   /* the content is its target */
    TREE_GONE = 'G',   /* a file or link that was deleted */
    TREE_RECORD = 'R', /* facts about a path, in place of its content */
    TREE_NOTE = 'N',   /* the path is a key; readers skip keys that they do not know */
    TREE_END = 'E',
} TreeKind;

typedef struct {
    TreeKind kind;
    unsigned mode; /* at most 0777 */
    int64_t time;  /* nanoseconds since 1970 */
    uint64_t mark; /* see tree_mark.h; 0 for none */
    uint64_t size; /* of the content that follows */
    const char *path;
} TreeEntry;

/* Like read(), and like a write() of everything. */
typedef ssize_t TreeSource(void *context, void *bytes, size_t capacity);
typedef bool TreeSink(void *context, const void *bytes, size_t size);
/* The context points at a descriptor, or at a Reader. */
TreeSource tree_source_fd, tree_source_reader;
TreeSink tree_sink_fd;

/* Sees content on its way past. */
typedef struct {
    void (*see)(void *context, const void *bytes, size_t size);
    void *context;
} TreeTap;

typedef struct {
    TreeSource *source;
    void *context;
    uint64_t entries_left, bytes_left; /* may be lowered after tree_in_begin() */
    uint64_t content_left;
    TreeTap tap;
    Reader unread;
    char path[TREE_MAX_PATH + 1];
    uint8_t buffer[TREE_BUFFER_SIZE];
} TreeIn;

/* Bad input is EBADMSG, another version EPROTONOSUPPORT, an early end ENODATA, a limit E2BIG. */
MUST_USE bool tree_in_begin(TreeIn *in, TreeSource *source, void *context);
/* Skips what is left of the previous content. The path lasts until the next call. */
MUST_USE bool tree_in_next(TreeIn *in, TreeEntry *ret);
/* The rest of the entry's content: to a descriptor, or NUL-terminated in memory to free(). */
MUST_USE bool tree_in_copy(TreeIn *in, int fd);
char *tree_in_content(TreeIn *in);

typedef struct {
    TreeSink *sink;
    void *context;
    TreeTap tap;
    size_t used;
    uint8_t buffer[TREE_BUFFER_SIZE];
} TreeOut;

void tree_out_begin(TreeOut *out, TreeSink *sink, void *context);
/* An entry with its content in memory. */
MUST_USE bool tree_out_entry(TreeOut *out, const TreeEntry *entry, const void *content);
MUST_USE bool tree_out_note(TreeOut *out, const char *key, const char *text);
/* An entry with its content in `fd`. A file that has shrunk is ESTALE. */
MUST_USE bool tree_out_file(TreeOut *out, const TreeEntry *entry, int fd);
MUST_USE bool tree_out_end(TreeOut *out);

/* Relative, with no empty, "." or ".." part, and within the limits. "" is the top of the tree. */
bool tree_path_is_valid(const char *path);
/* Whether `path` is `folder` or lies beneath it. Everything is within "". */
bool tree_path_is_within(const char *path, const char *folder);
/* strerror(), with better words for the codes above. */
const char *tree_strerror(int code);
