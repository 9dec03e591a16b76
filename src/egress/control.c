#include "egress/control.h"

#include <errno.h>

#include "egress/settings.h"

#define HEADER_SIZE 5
#define MAX_NAME_FIELD 256
#define MAX_EVENT_SIZE sizeof(EgressEvent)

static const size_t max_sizes[CONTROL_TYPE_END] = {
    [CONTROL_SETTINGS] = EGRESS_MAX_SETTINGS_SIZE,
    [CONTROL_SECRET] = MAX_NAME_FIELD + SECRET_MAX_SIZE,
    [CONTROL_CAPTURE] = 4,
    [CONTROL_GATEWAY] = 4,
    [CONTROL_SYNC] = 4,
    [CONTROL_SYNCED] = 4,
    [CONTROL_EVENT] = MAX_EVENT_SIZE,
};

void control_message_clear(ControlMessage *message)
{
    fd_close(&message->fd);
    g_clear_pointer(&message->storage, g_free);
    g_clear_pointer(&message->locked, secret_unref);
}

static Writer begin(void *buffer, size_t capacity, ControlType type, size_t size)
{
    Writer out = writer_into(buffer, capacity);
    writer_number(&out, 1, type);
    writer_number(&out, 4, size);
    return out;
}

bool control_send(int control, ControlType type, Reader body, Deadline deadline)
{
    uint8_t buffer[HEADER_SIZE];
    Writer out = begin(buffer, sizeof buffer, type, body.left);
    return fd_write_all(control, buffer, out.size, deadline) &&
           fd_write_all(control, body.at, body.left, deadline);
}

bool control_send_number(int control, ControlType type, uint32_t number, int passed)
{
    uint8_t buffer[HEADER_SIZE + 4];
    Writer out = begin(buffer, sizeof buffer, type, 4);
    writer_number(&out, 4, number);
    return fd_send(control, buffer, out.size, passed) == (ssize_t)out.size;
}

bool control_send_secret(int control, const char *name, Secret *value, Deadline deadline)
{
    uint8_t buffer[HEADER_SIZE + MAX_NAME_FIELD];
    Writer out =
        begin(buffer, sizeof buffer, CONTROL_SECRET, 1 + strlen(name) + secret_size(value));
    writer_prefixed(&out, 1, name, strlen(name));
    errno = EMSGSIZE;
    return !out.overflowed && fd_write_all(control, buffer, out.size, deadline) &&
           fd_write_all(control, secret_bytes(value), secret_size(value), deadline);
}

bool control_send_event(int control, const EgressEvent *event)
{
    uint8_t encoded[MAX_EVENT_SIZE], buffer[HEADER_SIZE + MAX_EVENT_SIZE];
    Writer body = writer_into(encoded, sizeof encoded);
    egress_event_encode(event, &body);
    Writer out = begin(buffer, sizeof buffer, CONTROL_EVENT, body.size);
    writer_bytes(&out, encoded, body.size);
    errno = EMSGSIZE;
    return !body.overflowed && fd_write_all(control, buffer, out.size, DEADLINE_NEVER);
}

static bool receive(int control, ControlType first, ControlType last, ControlMessage *ret)
{
    uint8_t header[HEADER_SIZE];
    *ret = (ControlMessage){ .fd = -1 };
    /* A plain read makes the kernel discard any descriptor that the broker sends. */
    ssize_t got = first == CONTROL_SYNCED ? fd_read_some(control, header, 1, DEADLINE_NEVER)
                                          : fd_receive(control, header, 1, &ret->fd);
    if (got != 1 || !fd_read_all(control, &header[1], sizeof header - 1, DEADLINE_NEVER))
        return false;

    Reader fields = reader_of(header, sizeof header);
    uint8_t type;
    uint32_t size;
    errno = EBADMSG;
    if (!reader_u8(&fields, &type) || !reader_be32(&fields, &size) || type < first || type > last ||
        size > max_sizes[type])
        return false;

    if (type == CONTROL_SECRET)
        ret->locked = secret_new(size, NULL);
    else
        ret->storage = g_malloc(size + 1);
    void *bytes = ret->locked ? secret_bytes(ret->locked) : ret->storage;
    ret->type = type;
    ret->body = reader_of(bytes, size);
    return bytes && fd_read_all(control, bytes, size, DEADLINE_NEVER);
}

bool control_receive_from_daemon(int control, ControlMessage *ret)
{
    return receive(control, CONTROL_SETTINGS, CONTROL_SYNC, ret);
}

bool control_receive_from_broker(int control, ControlMessage *ret)
{
    return receive(control, CONTROL_SYNCED, CONTROL_EVENT, ret);
}
