#include "broker/websocket.h"

#include "base/writer.h"

#define FINAL 0x80
#define RESERVED_BITS 0x70
#define OPCODE_BITS 0x0f
#define CONTROL_BIT 0x08
#define MASKED 0x80
#define MAX_SHORT_LENGTH 125
#define LENGTH_IN_2_BYTES 126
#define LENGTH_IN_8_BYTES 127
#define MAX_HEADER_SIZE 10

struct WebSocketFilter {
    Scrubber *scrubber;
    WebSocketSink *sink;
    void *context;

    uint8_t header[MAX_HEADER_SIZE];
    size_t header_size;
    bool in_payload;
    uint8_t first;  /* the frame's first byte */
    uint64_t left;  /* of its payload */
    bool in_pieces; /* within a message of several frames */
    uint8_t opcode; /* for the next piece of that message */
    uint8_t control[MAX_SHORT_LENGTH];
    size_t control_size;
};

WebSocketFilter *websocket_filter_new(Scrubber *scrubber, WebSocketSink *sink, void *context)
{
    WebSocketFilter *filter = g_new(WebSocketFilter, 1);
    *filter = (WebSocketFilter){ .scrubber = scrubber, .sink = sink, .context = context };
    return filter;
}

void websocket_filter_free(WebSocketFilter *filter)
{
    if (filter)
        explicit_bzero(filter, sizeof *filter);
    g_free(filter);
}

static bool emit(WebSocketFilter *filter, Reader bytes)
{
    return bytes.left == 0 || filter->sink(filter->context, bytes);
}

static bool emit_header(WebSocketFilter *filter, uint8_t first, uint64_t length)
{
    uint8_t header[MAX_HEADER_SIZE];
    Writer out = writer_into(header, sizeof header);
    writer_number(&out, 1, first);
    if (length > MAX_SHORT_LENGTH)
        writer_number(&out, 1, length > UINT16_MAX ? LENGTH_IN_8_BYTES : LENGTH_IN_2_BYTES);
    writer_number(&out, length > UINT16_MAX ? 8 : length > MAX_SHORT_LENGTH ? 2 : 1, length);
    return emit(filter, reader_of(header, out.size));
}

/* Sets in_payload once the header is whole. */
static bool take_header(WebSocketFilter *filter)
{
    Reader header = reader_of(filter->header, filter->header_size);
    uint8_t length;
    if (!reader_u8(&header, &filter->first) || !reader_u8(&header, &length))
        return true;
    if ((filter->first & RESERVED_BITS) || (length & MASKED))
        return false;
    filter->left = length;
    if (length > MAX_SHORT_LENGTH &&
        !reader_number(&header, length == LENGTH_IN_2_BYTES ? 2 : 8, &filter->left))
        return true;
    filter->header_size = 0;
    filter->in_payload = true;

    bool final = filter->first & FINAL;
    uint8_t opcode = filter->first & OPCODE_BITS;
    if (opcode & CONTROL_BIT)
        return final && filter->left <= MAX_SHORT_LENGTH;
    if (filter->in_pieces || opcode == 0)
        return filter->in_pieces && opcode == 0;
    filter->in_pieces = !final;
    filter->opcode = opcode;
    return !final || emit_header(filter, filter->first, filter->left);
}

/* A control frame may come between two pieces of a message, so it stays out of their buffer. */
static bool take_control(WebSocketFilter *filter, Reader piece)
{
    size_t size = filter->control_size + piece.left;
    if (!reader_copy(&piece, &filter->control[filter->control_size], piece.left))
        return false;
    filter->control_size = filter->left ? size : 0;
    if (filter->left)
        return true;
    char text[MAX_SHORT_LENGTH + 1] = { 0 };
    for (size_t i = 0; i < size; i++)
        text[i] = (char)(filter->control[i] ? filter->control[i] : '\n');
    if (scrubber_finds(filter->scrubber, text))
        size = 0;
    explicit_bzero(text, sizeof text);
    return emit_header(filter, filter->first, size) &&
           emit(filter, reader_of(filter->control, size));
}

static bool take_data(WebSocketFilter *filter, Reader piece)
{
    size_t size = piece.left;
    bool last = filter->left == 0 && (filter->first & FINAL);
    if (!reader_copy(&piece, scrubber_space(filter->scrubber), size))
        return false;
    Reader safe = scrubber_release(filter->scrubber, size, last);
    if (filter->in_pieces && (safe.left || last)) {
        if (!emit_header(filter, (last ? FINAL : 0) | filter->opcode, safe.left))
            return false;
        filter->opcode = 0;
        filter->in_pieces = !last;
    }
    return emit(filter, safe);
}

bool websocket_filter_feed(WebSocketFilter *filter, Reader bytes)
{
    while (bytes.left) {
        if (!filter->in_payload &&
            (!reader_u8(&bytes, &filter->header[filter->header_size++]) || !take_header(filter)))
            return false;
        if (!filter->in_payload)
            continue;
        Reader piece;
        size_t wanted = MIN(filter->left, SCRUB_PIECE_SIZE);
        if (!reader_take(&bytes, MIN(wanted, bytes.left), &piece))
            return false;
        filter->left -= piece.left;
        filter->in_payload = filter->left > 0;
        if (!(filter->first & CONTROL_BIT ? take_control : take_data)(filter, piece))
            return false;
    }
    return true;
}
