#include "broker/reply.h"

#include <zlib.h>

#define DEFLATED_PIECE_SIZE 16384
#define GZIP_OR_ZLIB (MAX_WBITS + 32)

static void remove_echoes(HttpHead *head, const Scrubber *echoes)
{
    size_t kept = 0;
    for (size_t i = 0; i < head->header_count; i++)
        if (!scrubber_finds(echoes, head->headers[i].name) &&
            !scrubber_finds(echoes, head->headers[i].value))
            head->headers[kept++] = head->headers[i];
    head->header_count = kept;
    head->reason = NULL;
}

bool reply_prepare(HttpHead *head, const Scrubber *echoes, bool *ret_inflate)
{
    *ret_inflate = false;
    if (scrubber_is_idle(echoes))
        return true;
    const char *encoding = http_header(head, "Content-Encoding");
    size_t encodings = http_header_count(head, "Content-Encoding");
    remove_echoes(head, echoes);
    /* The guest's next connection should come to us as well. */
    http_header_remove(head, "Alt-Svc");

    bool empty = head->body_omitted || head->framing == HTTP_BODY_NONE ||
                 (head->framing == HTTP_BODY_LENGTH && head->length == 0);
    if (empty || !encoding)
        return true;
    if (encodings > 1)
        return false;
    if (!*encoding || g_ascii_strcasecmp(encoding, "identity") == 0)
        return true;
    http_header_remove(head, "Content-Encoding");
    head->framing = HTTP_BODY_CHUNKED;
    *ret_inflate = true;
    return g_ascii_strcasecmp(encoding, "gzip") == 0 ||
           g_ascii_strcasecmp(encoding, "x-gzip") == 0 ||
           g_ascii_strcasecmp(encoding, "deflate") == 0;
}

static bool release(HttpConnection *to, Scrubber *echoes, size_t added, bool last)
{
    Reader safe = scrubber_release(echoes, added, last);
    return safe.left == 0 || http_write_body(to, safe.at, safe.left, NULL);
}

static bool relay_plain(HttpConnection *from, HttpConnection *to, Scrubber *echoes)
{
    ssize_t size;
    do
        size = http_read_body(from, scrubber_space(echoes), SCRUB_PIECE_SIZE, NULL);
    while (size > 0 && release(to, echoes, (size_t)size, false));
    return size == 0;
}

/* Inflates all the input. *ended says whether that finished a stream; another may follow. */
static bool inflate_piece(z_stream *zip, HttpConnection *to, Scrubber *echoes, bool *ended)
{
    do {
        if (*ended && inflateReset(zip) != Z_OK)
            return false;
        zip->next_out = scrubber_space(echoes);
        zip->avail_out = SCRUB_PIECE_SIZE;
        int result = inflate(zip, Z_SYNC_FLUSH);
        *ended = result == Z_STREAM_END;
        if ((result != Z_OK && result != Z_BUF_ERROR && !*ended) ||
            !release(to, echoes, SCRUB_PIECE_SIZE - zip->avail_out, false))
            return false;
    } while (zip->avail_in > 0 || (zip->avail_out == 0 && !*ended));
    return true;
}

static bool relay_inflated(HttpConnection *from, HttpConnection *to, Scrubber *echoes)
{
    uint8_t piece[DEFLATED_PIECE_SIZE];
    z_stream zip = { 0 };
    if (inflateInit2(&zip, GZIP_OR_ZLIB) != Z_OK)
        return false;
    bool ended = false;
    ssize_t size;
    do {
        size = http_read_body(from, piece, sizeof piece, NULL);
        zip.next_in = piece;
        zip.avail_in = (unsigned)MAX(size, 0);
    } while (size > 0 && inflate_piece(&zip, to, echoes, &ended));
    inflateEnd(&zip);
    return size == 0 && ended;
}

bool reply_relay_body(HttpConnection *from, HttpConnection *to, Scrubber *echoes, bool inflate)
{
    return (inflate ? relay_inflated : relay_plain)(from, to, echoes) &&
           release(to, echoes, 0, true) && http_end_body(to, NULL);
}
