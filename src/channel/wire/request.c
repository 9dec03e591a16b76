#include "channel/wire/request.h"

#include <stdlib.h>

#include "base/writer.h"

#define HIGHEST_SIGNAL 64

static void put_number(ByteQueue *message, size_t width, uint64_t value)
{
    uint8_t bytes[8];
    Writer w = writer_into(bytes, sizeof bytes);
    writer_number(&w, width, value);
    byte_queue_add(message, bytes, w.size);
}

static void put_string(ByteQueue *message, const char *text)
{
    byte_queue_add(message, text ? text : "", text ? strlen(text) + 1 : 1);
}

static void put_strings(ByteQueue *message, const char *const *strings)
{
    size_t count = 0;
    while (strings && strings[count])
        count++;
    put_number(message, 4, count);
    for (size_t i = 0; i < count; i++)
        put_string(message, strings[i]);
}

bool wire_put_request(ByteQueue *out, uint32_t stream, const WireRequest *request)
{
    ByteQueue message = { 0 };
    put_number(&message, 1, request->operation);
    put_number(&message, 8, request->clock);
    put_number(&message, 1, request->flags);
    put_number(&message, 2, request->rows);
    put_number(&message, 2, request->columns);
    put_number(&message, 8, request->timeout_ms);
    put_string(&message, request->user);
    put_string(&message, request->workdir);
    put_strings(&message, request->argv);
    put_strings(&message, request->environment);
    put_string(&message, request->hostname);
    put_string(&message, request->machine_id);
    put_number(&message, 1, request->seed.left);
    byte_queue_add(&message, request->seed.at, request->seed.left);

    bool fits = message.size <= WIRE_MAX_REQUEST;
    if (fits)
        wire_put_split(out, WIRE_REQUEST_PART, WIRE_REQUEST, stream, byte_queue_view(&message));
    byte_queue_clear(&message);
    return fits;
}

static bool get_string(Reader *r, const char **ret)
{
    Reader text;
    if (!reader_until(r, '\0', &text))
        return false;
    *ret = (const char *)text.at;
    return true;
}

static bool get_strings(Reader *r, const char *const **ret)
{
    uint32_t count;
    if (!reader_be32(r, &count) || count > r->left)
        return false;
    const char **strings = calloc((size_t)count + 1, sizeof *strings);
    *ret = strings;
    if (!strings)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!get_string(r, &strings[i]))
            return false;
    return true;
}

bool wire_get_request(Reader r, WireRequest *ret)
{
    *ret = (WireRequest){ 0 };
    return reader_u8(&r, &ret->operation) && reader_be64(&r, &ret->clock) &&
           reader_u8(&r, &ret->flags) && reader_be16(&r, &ret->rows) &&
           reader_be16(&r, &ret->columns) && reader_be64(&r, &ret->timeout_ms) &&
           get_string(&r, &ret->user) && get_string(&r, &ret->workdir) &&
           get_strings(&r, &ret->argv) && get_strings(&r, &ret->environment) &&
           get_string(&r, &ret->hostname) && get_string(&r, &ret->machine_id) &&
           reader_prefixed(&r, 1, &ret->seed) && r.left == 0;
}

void wire_request_clear(WireRequest *request)
{
    free((void *)request->argv);
    free((void *)request->environment);
    *request = (WireRequest){ 0 };
}

void wire_put_end(ByteQueue *out, uint32_t stream, const WireEnd *end)
{
    uint8_t bytes[2 + WIRE_MAX_MESSAGE];
    Writer w = writer_into(bytes, sizeof bytes);
    writer_number(&w, 1, end->status);
    writer_number(&w, 1, end->signal);
    writer_bytes(&w, end->message, strnlen(end->message, WIRE_MAX_MESSAGE));
    wire_put_frame(out, WIRE_END, stream, bytes, w.size);
}

bool wire_get_end(Reader r, WireEnd *ret)
{
    return reader_u8(&r, &ret->status) && reader_u8(&r, &ret->signal) &&
           ret->signal <= HIGHEST_SIGNAL &&
           (ret->signal == 0 || ret->status == 128 + ret->signal) &&
           reader_to_string(r, ret->message, sizeof ret->message);
}
