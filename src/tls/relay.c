#include "tls/relay.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>

#include "http/tls_socket.h"
#include "tls/session.h"

#define RECORD_SIZE 16384

typedef enum {
    FLOW_MOVED,
    FLOW_WAITS,
    FLOW_ENDED,
} Flow;

typedef struct {
    SSL *tls;
    int plain;
    uint8_t inward[RECORD_SIZE], outward[RECORD_SIZE];
    Reader undelivered; /* within `inward` */
    size_t unsent;      /* at the start of `outward` */
    bool plain_ended, said_goodbye;
    Deadline deadline;
    int wire_events, plain_events; /* that this turn waits for */
} Relay;

static Flow wait_for_wire(Relay *relay, int result)
{
    short events = session_wants(relay->tls, result);
    relay->wire_events |= events;
    return events ? FLOW_WAITS : FLOW_ENDED;
}

static Flow move_inward(Relay *relay)
{
    if (relay->undelivered.left == 0) {
        size_t size = 0;
        if (!SSL_read_ex(relay->tls, relay->inward, sizeof relay->inward, &size))
            return wait_for_wire(relay, 0);
        relay->undelivered = reader_of(relay->inward, size);
    }
    ssize_t sent = send(relay->plain, relay->undelivered.at, relay->undelivered.left,
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) {
        relay->plain_events |= POLLOUT;
        return FLOW_WAITS;
    }
    /* What nobody reads is dropped: left unread, it would reset the connection, answer and all. */
    Reader done;
    size_t size = sent < 0 ? relay->undelivered.left : (size_t)sent;
    return reader_take(&relay->undelivered, size, &done) ? FLOW_MOVED : FLOW_ENDED;
}

static Flow say_goodbye(Relay *relay)
{
    int result = relay->said_goodbye ? 0 : SSL_shutdown(relay->tls);
    relay->said_goodbye = result >= 0;
    return relay->said_goodbye ? FLOW_WAITS : wait_for_wire(relay, result);
}

static Flow move_outward(Relay *relay)
{
    if (relay->plain_ended)
        return say_goodbye(relay);
    if (relay->unsent == 0) {
        ssize_t size = recv(relay->plain, relay->outward, sizeof relay->outward, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN) {
            relay->plain_events |= POLLIN;
            return FLOW_WAITS;
        }
        if (size <= 0) {
            relay->plain_ended = true;
            relay->deadline = deadline_in(TLS_SOCKET_LINGER_MS);
            return FLOW_MOVED;
        }
        relay->unsent = (size_t)size;
    }
    if (!SSL_write_ex(relay->tls, relay->outward, relay->unsent, &(size_t){ 0 }))
        return wait_for_wire(relay, 0);
    relay->unsent = 0;
    return FLOW_MOVED;
}

static void wait_for_either(const Relay *relay)
{
    /* A hang-up is reported even when it is not asked for, so an idle side is left out. */
    struct pollfd fds[] = {
        { relay->wire_events ? SSL_get_fd(relay->tls) : -1, (short)relay->wire_events },
        { relay->plain_events ? relay->plain : -1, (short)relay->plain_events },
    };
    poll(fds, G_N_ELEMENTS(fds), deadline_left(relay->deadline));
}

void relay_run(SSL *tls, int plain)
{
    Relay relay = { .tls = tls, .plain = plain, .deadline = DEADLINE_NEVER };
    while (deadline_left(relay.deadline) != 0) {
        relay.wire_events = relay.plain_events = 0;
        ERR_clear_error();
        Flow inward = move_inward(&relay);
        Flow outward = inward == FLOW_ENDED ? FLOW_ENDED : move_outward(&relay);
        if (outward == FLOW_ENDED)
            return;
        if (inward == FLOW_WAITS && outward == FLOW_WAITS)
            wait_for_either(&relay);
    }
}
