#include "docker/inflate.h"

#include <zlib.h>

#define PART_SIZE 65536
#define GZIP_ONLY (MAX_WBITS + 16)
#define MAGIC_SIZE 6

static bool check_format(Reader start, GError **error)
{
    static const char *const others[] = { "BZh9",
                                          "\xfd"
                                          "7zXZ",
                                          "\x28\xb5\x2f\xfd" };
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        if (reader_literal(&start, others[i]))
            return fail(
                error, "archive.invalid",
                "the archive is compressed with bzip2, xz or zstd\nUse gzip, or plain tar.");
    return true;
}

/* *ret_whole says whether a gzip member has just ended. */
static bool inflate_part(z_stream *stream, bool *ret_whole, ApiSink *sink, void *to, GError **error)
{
    uint8_t out[PART_SIZE];
    do {
        if (*ret_whole)
            inflateReset(stream);
        stream->next_out = out;
        stream->avail_out = sizeof out;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return fail(error, "archive.invalid", "the gzip data is damaged");
        *ret_whole = result == Z_STREAM_END;
        if (stream->avail_out < sizeof out && !sink(to, out, sizeof out - stream->avail_out, error))
            return false;
    } while (stream->avail_in > 0 || (stream->avail_out == 0 && !*ret_whole));
    return true;
}

bool inflate_copy(ApiSource *source, void *from, ApiSink *sink, void *to, GError **error)
{
    uint8_t part[PART_SIZE];
    ssize_t size = 0, more = 1;
    while (size < MAGIC_SIZE &&
           (more = source(from, part + size, sizeof part - (size_t)size, error)) > 0)
        size += more;
    Reader start = reader_of(part, (size_t)size);
    if (more < 0 || !check_format(start, error))
        return false;
    bool gzip = reader_literal(&start, "\x1f\x8b"), whole = false, copied = true;
    z_stream stream = { 0 };
    if (gzip && inflateInit2(&stream, GZIP_ONLY) != Z_OK)
        return fail(error, "host.busy", "there is no memory to inflate the archive");
    while (copied && size > 0) {
        stream.next_in = part;
        stream.avail_in = (uInt)size;
        copied = gzip ? inflate_part(&stream, &whole, sink, to, error)
                      : sink(to, part, (size_t)size, error);
        size = copied ? source(from, part, sizeof part, error) : -1;
    }
    if (gzip)
        inflateEnd(&stream);
    return size == 0 &&
           (!gzip || whole || fail(error, "archive.invalid", "the gzip data ends early"));
}
