#include "egress/link.h"

#include <errno.h>

#include "base/fd.h"
#include "base/writer.h"

#define LINK_VERSION 1
#define MAX_SIZE_WITHOUT_POLICY 512

size_t link_encode(const LinkMessage *message, void *buffer, size_t capacity)
{
    if (message->address_count > EGRESS_MAX_ANSWERS)
        return 0;
    Writer w = writer_into(buffer, capacity);
    writer_number(&w, 1, LINK_VERSION);
    writer_number(&w, 1, message->type);
    writer_number(&w, 1, message->status);
    writer_number(&w, 1, message->protocol);
    writer_number(&w, 1, message->reason);
    writer_number(&w, 4, message->id);
    writer_number(&w, 4, message->count);
    writer_number(&w, 4, message->address);
    writer_number(&w, 2, message->port);
    writer_prefixed(&w, 1, message->name, strlen(message->name));
    writer_number(&w, 1, message->address_count * 4);
    for (size_t i = 0; i < message->address_count; i++)
        writer_number(&w, 4, message->addresses[i]);
    writer_bytes(&w, message->policy.at, message->policy.left);
    return w.overflowed ? 0 : w.size;
}

bool link_decode(Reader bytes, LinkMessage *ret)
{
    uint8_t version, type, status, protocol, reason;
    if (!reader_u8(&bytes, &version) || !reader_u8(&bytes, &type) || !reader_u8(&bytes, &status) ||
        !reader_u8(&bytes, &protocol) || !reader_u8(&bytes, &reason))
        return false;
    if (version != LINK_VERSION || type < LINK_POLICY || type >= LINK_TYPE_END ||
        status >= LINK_STATUS_COUNT || protocol >= EGRESS_PROTOCOL_COUNT ||
        reason >= EGRESS_REASON_COUNT)
        return false;

    LinkMessage message = {
        .type = type, .status = status, .protocol = protocol, .reason = reason
    };
    Reader name, addresses;
    if (!reader_be32(&bytes, &message.id) || !reader_be32(&bytes, &message.count) ||
        !reader_be32(&bytes, &message.address) || !reader_be16(&bytes, &message.port) ||
        !reader_prefixed(&bytes, 1, &name) || !reader_prefixed(&bytes, 1, &addresses))
        return false;
    if ((name.left || type == LINK_RESOLVE) && !egress_name_normalize(name, message.name))
        return false;
    while (message.address_count < EGRESS_MAX_ANSWERS &&
           reader_be32(&addresses, &message.addresses[message.address_count]))
        message.address_count++;
    if (addresses.left || (bytes.left && type != LINK_POLICY))
        return false;
    message.policy = bytes;
    *ret = message;
    return true;
}

bool link_send(int link, const LinkMessage *message, int passed)
{
    size_t capacity = MAX_SIZE_WITHOUT_POLICY + message->policy.left;
    g_autofree uint8_t *buffer = g_malloc(capacity);
    size_t size = link_encode(message, buffer, capacity);
    if (size == 0) {
        errno = EMSGSIZE;
        return false;
    }
    return fd_send(link, buffer, size, passed) == (ssize_t)size;
}

bool link_receive(int link, void *buffer, size_t capacity, LinkMessage *ret, int *ret_passed)
{
    auto_fd passed = -1;
    ssize_t size = fd_receive(link, buffer, capacity, &passed);
    if (size < 0)
        return false;
    if (!link_decode(reader_of(buffer, (size_t)size), ret) || (passed >= 0 && !ret_passed)) {
        errno = size ? EBADMSG : ECONNRESET;
        return false;
    }
    if (ret_passed)
        *ret_passed = fd_steal(&passed);
    return true;
}
