#include "channel/wire/frame.h"

#include "base/writer.h"

/* The marker holds no trailer byte, so it cannot span two frames, nor can a part of it complete a
 * frame that a snapshot cut. Its first byte occurs once, so it cannot overlap itself. */
#define TRAILER 0x0a
const uint8_t wire_marker[WIRE_MARKER_SIZE] = { 0xf5, 'k', 'o', 's', 'a', '8', 0xc0, 'r',
                                                'e',  's', 't', 'a', 'r', 't', 0xc1, 0xfe };

#define GREETING_SIZE (WIRE_NONCE_SIZE + 4)

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

void wire_put_greeting(ByteQueue *out, const uint8_t nonce[static WIRE_NONCE_SIZE])
{
    uint8_t bytes[WIRE_MARKER_SIZE + GREETING_SIZE];
    Writer w = writer_into(bytes, sizeof bytes);
    writer_bytes(&w, wire_marker, WIRE_MARKER_SIZE);
    writer_bytes(&w, nonce, WIRE_NONCE_SIZE);
    writer_number(&w, 2, WIRE_OLDEST_VERSION);
    writer_number(&w, 2, WIRE_NEWEST_VERSION);
    byte_queue_add(out, bytes, w.size);
}

unsigned wire_agree_version(const WireGreeting *greeting)
{
    unsigned version = (unsigned)smaller(greeting->newest, WIRE_NEWEST_VERSION);
    return version >= greeting->oldest && version >= WIRE_OLDEST_VERSION ? version : 0;
}

void wire_put_frame(ByteQueue *out, WireType type, uint32_t stream, const void *bytes, size_t size)
{
    /* The type comes last: no type is in the marker, so none can begin in a header. */
    uint8_t header[WIRE_HEADER_SIZE];
    Writer w = writer_into(header, sizeof header);
    writer_number(&w, 2, size);
    writer_number(&w, 4, stream);
    writer_number(&w, 1, type);
    byte_queue_add(out, header, w.size);
    byte_queue_add(out, bytes, size);
    byte_queue_add(out, &(uint8_t){ TRAILER }, 1);
}

void wire_put_number(ByteQueue *out, WireType type, uint32_t stream, uint32_t number)
{
    uint8_t bytes[4];
    Writer w = writer_into(bytes, sizeof bytes);
    writer_number(&w, sizeof bytes, number);
    wire_put_frame(out, type, stream, bytes, w.size);
}

bool wire_get_number(Reader payload, uint32_t *ret)
{
    return payload.left == 4 && reader_be32(&payload, ret);
}

/* How many bytes of `r` it takes to complete the marker, or 0. *matched carries a partial one. */
static size_t find_marker(Reader r, size_t *matched)
{
    size_t size = r.left;
    for (;;) {
        Reader skipped;
        uint8_t byte;
        if (*matched == 0) {
            if (!reader_until(&r, wire_marker[0], &skipped))
                return 0;
            *matched = 1;
        }
        if (!reader_u8(&r, &byte))
            return 0;
        *matched = byte == wire_marker[*matched] ? *matched + 1 : byte == wire_marker[0];
        if (*matched == WIRE_MARKER_SIZE) {
            *matched = 0;
            return size - r.left;
        }
    }
}

void wire_put_split(ByteQueue *out, WireType type, WireType last_type, uint32_t stream,
                    Reader bytes)
{
    do {
        size_t size = smaller(bytes.left, WIRE_MAX_PAYLOAD), matched = 0;
        size_t marker_end = find_marker(reader_of(bytes.at, size), &matched);
        Reader piece;
        if (!reader_take(&bytes, marker_end ? marker_end - 1 : size, &piece))
            return;
        wire_put_frame(out, bytes.left ? type : last_type, stream, piece.at, piece.left);
    } while (bytes.left);
}

static size_t size_of_part(const WireReceiver *receiver)
{
    switch (receiver->place) {
    case WIRE_IN_GREETING:
        return GREETING_SIZE;
    case WIRE_IN_HEADER:
        return WIRE_HEADER_SIZE;
    case WIRE_IN_BODY:
        return receiver->frame.payload.left + 1;
    default:
        return SIZE_MAX;
    }
}

static WireEvent finish_part(WireReceiver *receiver)
{
    Reader r = reader_of(receiver->buffer, receiver->held);
    WireGreeting *greeting = &receiver->greeting;
    WireFrame *frame = &receiver->frame;
    WirePlace place = receiver->place;
    uint16_t length;
    uint8_t trailer;

    receiver->held = 0;
    receiver->place = WIRE_IN_HEADER;
    if (place == WIRE_IN_GREETING && reader_copy(&r, greeting->nonce, WIRE_NONCE_SIZE) &&
        reader_be16(&r, &greeting->oldest) && reader_be16(&r, &greeting->newest))
        return WIRE_GOT_GREETING;

    if (place == WIRE_IN_HEADER && reader_be16(&r, &length) && length <= WIRE_MAX_PAYLOAD &&
        reader_be32(&r, &frame->stream) && reader_u8(&r, &frame->type)) {
        frame->payload = reader_of(receiver->buffer, length);
        receiver->place = WIRE_IN_BODY;
        return WIRE_NEEDS_MORE;
    }

    if (place == WIRE_IN_BODY && reader_skip(&r, frame->payload.left) && reader_u8(&r, &trailer) &&
        trailer == TRAILER)
        return WIRE_GOT_FRAME;

    receiver->place = WIRE_HUNTING;
    return WIRE_BROKEN;
}

WireEvent wire_receive(WireReceiver *receiver, Reader *input)
{
    WireEvent event = WIRE_NEEDS_MORE;
    while (input->left && event == WIRE_NEEDS_MORE) {
        size_t part = size_of_part(receiver);
        size_t size = smaller(part - receiver->held, input->left);
        size_t marker_end =
            receiver->settled ? 0 : find_marker(reader_of(input->at, size), &receiver->matched);
        Reader piece;
        if (!reader_take(input, marker_end ? marker_end : size, &piece))
            return WIRE_BROKEN;

        if (marker_end) {
            receiver->place = WIRE_IN_GREETING;
            receiver->held = 0;
        } else if (receiver->place != WIRE_HUNTING) {
            memcpy(receiver->buffer + receiver->held, piece.at, piece.left);
            receiver->held += piece.left;
            if (receiver->held == part)
                event = finish_part(receiver);
        }
    }
    return event;
}
