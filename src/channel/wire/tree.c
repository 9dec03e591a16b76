#include "channel/wire/tree.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/writer.h"

#define MAGIC "kosa8 tree\n"
#define MAGIC_SIZE (sizeof MAGIC - 1)
#define HEAD_SIZE (1 + 2 + 8 + 8 + 8 + 2)

static bool refuse(int code)
{
    errno = code;
    return false;
}

ssize_t tree_source_fd(void *context, void *bytes, size_t capacity)
{
    return fd_read_some(*(int *)context, bytes, capacity, DEADLINE_NEVER);
}

ssize_t tree_source_reader(void *context, void *bytes, size_t capacity)
{
    Reader *reader = context;
    size_t size = reader->left < capacity ? reader->left : capacity;
    return reader_copy(reader, bytes, size) ? (ssize_t)size : -1;
}

bool tree_sink_fd(void *context, const void *bytes, size_t size)
{
    return fd_write_all(*(int *)context, bytes, size, DEADLINE_NEVER);
}

bool tree_path_is_valid(const char *path)
{
    Reader rest = reader_of(path, strlen(path));
    if (rest.left == 0 || rest.left > TREE_MAX_PATH)
        return rest.left == 0;
    for (int depth = 0; depth < TREE_MAX_DEPTH; depth++) {
        Reader part = rest;
        bool more = reader_until(&rest, '/', &part);
        if (part.left == 0 || part.left > NAME_MAX || reader_equals(part, ".") ||
            reader_equals(part, ".."))
            return false;
        if (!more)
            return true;
    }
    return false;
}

bool tree_path_is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return length == 0 ||
           (strncmp(path, folder, length) == 0 && (path[length] == '\0' || path[length] == '/'));
}

const char *tree_strerror(int code)
{
    switch (code) {
    case EBADMSG:
        return "the stream of files is malformed";
    case EPROTONOSUPPORT:
        return "the stream of files is from another version of kosa8";
    case ENODATA:
        return "the stream of files ended early";
    case E2BIG:
        return "too many files or bytes";
    case ESTALE:
        return "it changed while it was being read";
    case ELOOP:
        return "a link is in the way";
    default:
        return strerror(code);
    }
}

/* Between one byte and `most`. */
static bool take_some(TreeIn *in, uint64_t most, Reader *ret)
{
    if (in->unread.left == 0) {
        ssize_t got = in->source(in->context, in->buffer, sizeof in->buffer);
        if (got <= 0)
            return got == 0 ? refuse(ENODATA) : false;
        in->unread = reader_of(in->buffer, (size_t)got);
    }
    return reader_take(&in->unread, most < in->unread.left ? most : in->unread.left, ret);
}

static bool take_exactly(TreeIn *in, void *ret, size_t size)
{
    Writer writer = writer_into(ret, size);
    while (writer.size < size) {
        Reader piece;
        if (!take_some(in, size - writer.size, &piece))
            return false;
        writer_bytes(&writer, piece.at, piece.left);
    }
    return true;
}

static bool take_content(TreeIn *in, Reader *ret)
{
    if (!take_some(in, in->content_left, ret))
        return false;
    in->content_left -= ret->left;
    if (in->tap.see)
        in->tap.see(in->tap.context, ret->at, ret->left);
    return true;
}

bool tree_in_begin(TreeIn *in, TreeSource *source, void *context)
{
    in->source = source;
    in->context = context;
    in->entries_left = TREE_MAX_ENTRIES;
    in->bytes_left = TREE_MAX_BYTES;
    in->content_left = 0;
    in->tap = (TreeTap){ 0 };
    in->unread = reader_of(NULL, 0);
    in->path[0] = '\0';

    uint8_t bytes[MAGIC_SIZE + 2] = { 0 };
    if (!take_exactly(in, bytes, sizeof bytes))
        return false;
    Reader start = reader_of(bytes, sizeof bytes);
    uint16_t version;
    if (!reader_literal(&start, MAGIC) || !reader_be16(&start, &version))
        return refuse(EBADMSG);
    return version == TREE_VERSION || refuse(EPROTONOSUPPORT);
}

static bool size_suits_kind(unsigned kind, uint64_t size)
{
    switch (kind) {
    case TREE_FILE:
        return true;
    case TREE_LINK:
        return size > 0 && size <= TREE_MAX_PATH;
    case TREE_RECORD:
    case TREE_NOTE:
        return size <= TREE_MAX_NOTE;
    case TREE_FOLDER:
    case TREE_GONE:
    case TREE_END:
        return size == 0;
    default:
        return false;
    }
}

bool tree_in_next(TreeIn *in, TreeEntry *ret)
{
    for (Reader skipped; in->content_left;)
        if (!take_content(in, &skipped))
            return false;

    uint8_t bytes[HEAD_SIZE] = { 0 }, kind;
    if (!take_exactly(in, bytes, sizeof bytes))
        return false;
    Reader head = reader_of(bytes, sizeof bytes);
    uint16_t mode, path_size;
    uint64_t time, mark, size;
    if (!reader_u8(&head, &kind) || !reader_be16(&head, &mode) || !reader_be64(&head, &time) ||
        !reader_be64(&head, &mark) || !reader_be64(&head, &size) ||
        !reader_be16(&head, &path_size) || mode > 0777 || path_size > TREE_MAX_PATH ||
        !size_suits_kind(kind, size))
        return refuse(EBADMSG);

    bool whole = take_exactly(in, in->path, path_size);
    in->path[whole ? path_size : 0] = '\0';
    if (!whole)
        return false;
    if (strlen(in->path) != path_size || !tree_path_is_valid(in->path))
        return refuse(EBADMSG);
    if (in->entries_left == 0 || size + path_size < size || size + path_size > in->bytes_left)
        return refuse(E2BIG);
    in->entries_left--;
    in->bytes_left -= size + path_size;
    in->content_left = size;
    *ret = (TreeEntry){ kind, mode, (int64_t)time, mark, size, in->path };
    return true;
}

bool tree_in_copy(TreeIn *in, int fd)
{
    for (Reader piece; in->content_left;)
        if (!take_content(in, &piece) || !fd_write_all(fd, piece.at, piece.left, DEADLINE_NEVER))
            return false;
    return true;
}

char *tree_in_content(TreeIn *in)
{
    errno = E2BIG;
    char *content = in->content_left > TREE_MAX_NOTE ? NULL : calloc(in->content_left + 1, 1);
    Writer writer = writer_into(content, in->content_left);
    for (Reader piece; content && in->content_left;) {
        if (!take_content(in, &piece)) {
            free(content);
            return NULL;
        }
        writer_bytes(&writer, piece.at, piece.left);
    }
    return content;
}

void tree_out_begin(TreeOut *out, TreeSink *sink, void *context)
{
    Writer writer = writer_into(out->buffer, sizeof out->buffer);
    writer_bytes(&writer, MAGIC, MAGIC_SIZE);
    writer_number(&writer, 2, TREE_VERSION);
    out->sink = sink;
    out->context = context;
    out->tap = (TreeTap){ 0 };
    out->used = writer.size;
}

static bool flush(TreeOut *out)
{
    size_t size = out->used;
    out->used = 0;
    return size == 0 || out->sink(out->context, out->buffer, size);
}

static bool put(TreeOut *out, const void *bytes, size_t size)
{
    if (size > sizeof out->buffer - out->used && !flush(out))
        return false;
    if (size > sizeof out->buffer)
        return out->sink(out->context, bytes, size);
    if (size)
        memcpy(out->buffer + out->used, bytes, size);
    out->used += size;
    return true;
}

static bool put_head(TreeOut *out, const TreeEntry *entry)
{
    if (!tree_path_is_valid(entry->path))
        return refuse(ENAMETOOLONG);
    if (!size_suits_kind(entry->kind, entry->size))
        return refuse(E2BIG);
    uint8_t bytes[HEAD_SIZE + TREE_MAX_PATH];
    Writer head = writer_into(bytes, sizeof bytes);
    writer_number(&head, 1, entry->kind);
    writer_number(&head, 2, entry->mode & 0777);
    writer_number(&head, 8, (uint64_t)entry->time);
    writer_number(&head, 8, entry->mark);
    writer_number(&head, 8, entry->size);
    writer_prefixed(&head, 2, entry->path, strlen(entry->path));
    return put(out, bytes, head.size);
}

bool tree_out_entry(TreeOut *out, const TreeEntry *entry, const void *content)
{
    if (out->tap.see && entry->size)
        out->tap.see(out->tap.context, content, entry->size);
    return put_head(out, entry) && put(out, content, entry->size);
}

bool tree_out_note(TreeOut *out, const char *key, const char *text)
{
    TreeEntry note = { .kind = TREE_NOTE, .size = strlen(text), .path = key };
    return tree_out_entry(out, &note, text);
}

bool tree_out_file(TreeOut *out, const TreeEntry *entry, int fd)
{
    if (!put_head(out, entry))
        return false;
    for (uint64_t left = entry->size; left;) {
        if (out->used == sizeof out->buffer && !flush(out))
            return false;
        size_t room = sizeof out->buffer - out->used;
        ssize_t got = read(fd, out->buffer + out->used, left < room ? left : room);
        if (got <= 0)
            return got == 0 ? refuse(ESTALE) : false;
        if (out->tap.see)
            out->tap.see(out->tap.context, out->buffer + out->used, (size_t)got);
        out->used += (size_t)got;
        left -= (uint64_t)got;
    }
    return true;
}

bool tree_out_end(TreeOut *out)
{
    return put_head(out, &(TreeEntry){ .kind = TREE_END, .path = "" }) && flush(out);
}
