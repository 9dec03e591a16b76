#include "channel/client_frame.h"

#include "base/writer.h"

void client_frame_put(ByteQueue *out, ClientFrameType type, const void *bytes, size_t size)
{
    uint8_t header[5];
    Writer w = writer_into(header, sizeof header);
    writer_number(&w, 1, type);
    writer_number(&w, 4, size);
    byte_queue_add(out, header, w.size);
    byte_queue_add(out, bytes, size);
}

void client_frame_put_number(ByteQueue *out, ClientFrameType type, size_t width, uint32_t number)
{
    uint8_t bytes[4];
    Writer w = writer_into(bytes, sizeof bytes);
    writer_number(&w, width, number);
    client_frame_put(out, type, bytes, w.size);
}

ClientFrameState client_frame_take(ByteQueue *in, ClientFrame *ret)
{
    Reader r = byte_queue_view(in);
    ClientFrame frame;
    uint32_t length;
    if (!reader_u8(&r, &frame.type) || !reader_be32(&r, &length))
        return CLIENT_FRAME_PARTIAL;
    if (length > CLIENT_FRAME_MAX_PAYLOAD)
        return CLIENT_FRAME_OVERSIZED;
    if (!reader_take(&r, length, &frame.payload))
        return CLIENT_FRAME_PARTIAL;
    byte_queue_drop(in, in->size - r.left);
    *ret = frame;
    return CLIENT_FRAME_WHOLE;
}
