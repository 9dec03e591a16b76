#include "daemon/remote.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/acceptor.h"
#include "base/lock.h"
#include "daemon/metrics.h"
#include "http/tls_socket.h"

/* Half of the server's, so that local callers always find room. */
#define MAX_VISITORS 512
#define MAX_VISITORS_EACH_ADDRESS 256
/* A stranger has shown no good token yet. */
#define MAX_STRANGERS 128
#define MAX_STRANGERS_EACH_ADDRESS 32
/* For a stranger to read why it was refused. */
#define STRANGER_LINGER_MS 2000
#define COMPLAINT_INTERVAL_MS 60000

static GMutex lock;
static GQueue visitors;

bool remote_listen(int *ret_listener, GError **error)
{
    const char *address = g_getenv(TLS_LISTEN_VARIABLE);
    const char *certificate = g_getenv(TLS_CERTIFICATE_VARIABLE);
    const char *key = g_getenv(TLS_PRIVATE_VARIABLE);
    *ret_listener = -1;
    if (!address || !*address)
        return true;
    if (!certificate || !key || !g_path_is_absolute(certificate) || !g_path_is_absolute(key))
        return fail(error, "certificate.required",
                    "the daemon speaks only TLS over TCP\nSet " TLS_CERTIFICATE_VARIABLE
                    " and " TLS_PRIVATE_VARIABLE " to absolute paths.");
    g_autofree char *host = NULL;
    uint16_t port = 0;
    if (!tls_socket_parse(address, &host, &port, error) ||
        !tls_socket_check(certificate, key, error))
        return false;
    *ret_listener = acceptor_listen(host, &port, error);
    return *ret_listener >= 0 &&
           (fd_set_nonblocking(*ret_listener) || fail_errno(error, "cannot listen on %s", address));
}

/* It is nobody until a request of its own holds a token. */
static bool name_peer(int wire, Caller *ret)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    *ret = (Caller){ .kind = CALLER_AGENT, .uid = (uid_t)-1 };
    if (getpeername(wire, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, ret->address, sizeof ret->address, NULL, 0,
                    NI_NUMERICHOST) != 0)
        return false;
    g_snprintf(ret->name, sizeof ret->name, "tcp:%s", ret->address);
    return true;
}

static bool enter(Visitor *visitor)
{
    LOCK_SCOPE(&lock);
    unsigned strangers = 0, from_there = 0, strangers_from_there = 0;
    for (GList *item = visitors.head; item; item = item->next) {
        Visitor *other = item->data;
        bool is_stranger = !g_atomic_int_get(&other->known);
        bool is_from_there = g_str_equal(other->peer.address, visitor->peer.address);
        strangers += is_stranger;
        from_there += is_from_there;
        strangers_from_there += is_stranger && is_from_there;
    }
    if (visitors.length >= MAX_VISITORS || strangers >= MAX_STRANGERS ||
        from_there >= MAX_VISITORS_EACH_ADDRESS ||
        strangers_from_there >= MAX_STRANGERS_EACH_ADDRESS)
        return false;
    g_queue_push_tail(&visitors, visitor);
    return true;
}

static void leave(Visitor *visitor)
{
    LOCK_SCOPE(&lock);
    g_queue_remove(&visitors, visitor);
}

/* A failed handshake is the peer's affair. Anyone can cause the rest at will, once it can fail. */
static void complain(const GError *error)
{
    static Deadline quiet_until;
    LOCK_SCOPE(&lock);
    if (error_is(error, "daemon.unreachable") || deadline_left(quiet_until) != 0)
        return;
    quiet_until = deadline_in(COMPLAINT_INTERVAL_MS);
    g_message("cannot serve over TLS: %s", error->message);
}

static void converse(const Service *service, Visitor *visitor, int *wire)
{
    /* Silence earns no process. */
    char byte;
    if (!fd_wait(*wire, POLLIN, deadline_in(TLS_SOCKET_HANDSHAKE_MS)) ||
        recv(*wire, &byte, 1, MSG_PEEK | MSG_DONTWAIT) != 1)
        return;
    auto_fd plain = -1;
    g_autoptr(GError) error = NULL;
    g_autoptr(Child) helper = tls_socket_accept(*wire, g_getenv(TLS_CERTIFICATE_VARIABLE),
                                                g_getenv(TLS_PRIVATE_VARIABLE), &plain, &error);
    if (!helper) {
        complain(error);
        return;
    }
    fd_close(wire);
    service_serve_visitor(service, visitor, plain);
    fd_close(&plain);
    bool known = g_atomic_int_get(&visitor->known);
    child_wait(helper, deadline_in(known ? TLS_SOCKET_LINGER_MS : STRANGER_LINGER_MS));
}

void remote_serve(const Service *service, int wire)
{
    Visitor visitor = { 0 };
    bool admitted = name_peer(wire, &visitor.peer) && enter(&visitor);
    metrics_count(admitted ? COUNT_TLS_ACCEPTED : COUNT_TLS_TURNED_AWAY);
    if (admitted) {
        converse(service, &visitor, &wire);
        leave(&visitor);
    }
    fd_close(&wire);
}
