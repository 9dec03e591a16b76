#include "image/message.h"

#include <poll.h>
#include <sys/socket.h>

#define KIND_JSON "J"
#define KIND_BYTES "B"

Message *message_new(void)
{
    Message *message = g_new0(Message, 1);
    message->passed = -1;
    return message;
}

void message_free(Message *message)
{
    if (!message)
        return;
    json_decref(message->json);
    fd_close(&message->passed);
    explicit_bzero(message, sizeof *message);
    g_free(message);
}

static bool fail_broken(GError **error)
{
    return fail(error, "imager.failed", "kosa8-image ended before its work was done");
}

bool message_receive(int socket, Message *message, Deadline deadline, GError **error)
{
    g_clear_pointer(&message->json, json_decref);
    fd_close(&message->passed);
    if (!fd_wait(socket, POLLIN, deadline))
        return fail(error, "imager.timeout", "kosa8-image did not finish in time");
    ssize_t size = fd_receive(socket, message->packet, sizeof message->packet, &message->passed);
    message->bytes = reader_of(message->packet, (size_t)MAX(size, 0));
    if (reader_literal(&message->bytes, KIND_BYTES))
        return true;
    if (reader_literal(&message->bytes, KIND_JSON))
        message->json = json_parse(message->bytes.at, message->bytes.left, NULL);
    return message->json || fail_broken(error);
}

bool message_send(int socket, json_t *json, int passed, GError **error)
{
    g_autoptr(json_t) owned = json;
    g_autofree char *text = owned ? json_canonical(owned) : NULL;
    g_autofree char *packet = g_strconcat(KIND_JSON, text, NULL);
    return fd_send(socket, packet, strlen(packet), passed) > 0 || fail_broken(error);
}

bool message_send_bytes(int socket, Reader bytes, GError **error)
{
    Reader part;
    while (reader_take(&bytes, MIN(bytes.left, MESSAGE_MAX), &part)) {
        struct iovec pieces[] = { { KIND_BYTES, 1 }, { (void *)part.at, part.left } };
        struct msghdr packet = { .msg_iov = pieces, .msg_iovlen = G_N_ELEMENTS(pieces) };
        if (sendmsg(socket, &packet, MSG_NOSIGNAL) < 0)
            return fail_broken(error);
        if (bytes.left == 0)
            break;
    }
    return true;
}
