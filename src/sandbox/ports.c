#include "sandbox/ports.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/json.h"
#include "base/lock.h"
#include "channel/stream.h"
#include "sandbox/lifecycle/habits.h"

#define ACCEPT_RETRY_MS 100

/* Shared with the threads that serve it, which may outlast its Ports. */
typedef struct {
    GMutex lock;
    GCond changed;
    GPtrArray *connections; /* borrowed */
} Traffic;

typedef struct {
    uint16_t host, guest;
    bool automatic; /* we chose `host`, and may choose again */

    /* While it listens. */
    int fd;
    bool closing;
    GThread *thread;
    Sandbox *sandbox;
    Traffic *traffic;
} Port;

typedef struct {
    int fd;
    uint16_t host, guest;
    Sandbox *sandbox;
    Traffic *traffic;
} Connection;

struct Ports {
    GMutex lock;
    GPtrArray *published; /* Port */
    Sandbox *sandbox;     /* set while listening */
    Traffic *traffic;
};

static void traffic_clear(void *data)
{
    Traffic *traffic = data;
    g_ptr_array_unref(traffic->connections);
    g_cond_clear(&traffic->changed);
    g_mutex_clear(&traffic->lock);
}

static void connection_free(Connection *connection)
{
    Traffic *traffic = connection->traffic;
    g_mutex_lock(&traffic->lock);
    g_ptr_array_remove_fast(traffic->connections, connection);
    g_cond_broadcast(&traffic->changed);
    g_mutex_unlock(&traffic->lock);

    fd_close(&connection->fd);
    sandbox_unref(connection->sandbox);
    g_atomic_rc_box_release_full(traffic, traffic_clear);
    g_free(connection);
}

static void *serve_connection(void *data)
{
    Connection *connection = data;
    g_autoptr(Channel) channel = habits_use(connection->sandbox, NULL);
    g_autoptr(ChannelStream) stream =
        channel ? channel_connect(channel, connection->guest, NULL) : NULL;
    if (stream)
        channel_stream_splice(stream, connection->fd);
    connection_free(connection);
    return NULL;
}

static void start_connection(Port *port, int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    Connection *connection = g_new(Connection, 1);
    *connection = (Connection){ fd, port->host, port->guest, sandbox_ref(port->sandbox),
                                g_atomic_rc_box_acquire(port->traffic) };
    g_mutex_lock(&port->traffic->lock);
    g_ptr_array_add(port->traffic->connections, connection);
    g_mutex_unlock(&port->traffic->lock);

    GThread *thread = g_thread_try_new("port", serve_connection, connection, NULL);
    if (thread)
        g_thread_unref(thread);
    else
        connection_free(connection);
}

/* False once the port is closing. */
static bool wait_for_room(Port *port)
{
    Traffic *traffic = port->traffic;
    LOCK_SCOPE(&traffic->lock);
    while (!port->closing && traffic->connections->len >= PORTS_MAX_CONNECTIONS)
        g_cond_wait(&traffic->changed, &traffic->lock);
    return !port->closing;
}

static void *accept_connections(void *data)
{
    Port *port = data;
    while (wait_for_room(port)) {
        int fd = accept4(port->fd, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0)
            start_connection(port, fd);
        else if (errno != EINVAL) /* Out of descriptors, say. EINVAL is port_close() at work. */
            g_usleep((gulong)ACCEPT_RETRY_MS * 1000);
    }
    return NULL;
}

static int listen_on(uint16_t number, uint16_t *ret_number)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons(number),
                                   .sin_addr = { htonl(INADDR_LOOPBACK) } };
    socklen_t size = sizeof address;
    auto_fd fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return -1;
    *ret_number = ntohs(address.sin_port);
    return fd_steal(&fd);
}

static bool port_open(Port *port, const Ports *ports, GError **error)
{
    port->fd = listen_on(port->host, &port->host);
    if (port->fd < 0 && port->automatic)
        port->fd = listen_on(0, &port->host);
    if (port->fd < 0 && errno == EADDRINUSE)
        return fail(error, "port.conflict",
                    "port %u on the host is in use\n"
                    "Free it or choose another; 0:%u picks a free one.",
                    port->host, port->guest);
    if (port->fd < 0 && errno == EACCES)
        return fail(error, "port.denied",
                    "only root may listen on port %u of this host\n"
                    "Choose one above 1023, such as 8080:%u.",
                    port->host, port->guest);
    if (port->fd < 0)
        return fail_errno(error, "cannot listen on port %u", port->host);

    port->closing = false;
    port->sandbox = ports->sandbox;
    port->traffic = ports->traffic;
    port->thread = g_thread_try_new("listener", accept_connections, port, NULL);
    if (!port->thread)
        fd_close(&port->fd);
    return port->thread ||
           fail(error, "host.busy", "cannot start a thread for port %u\nTry again.", port->host);
}

static void port_close(Port *port)
{
    if (!port->thread)
        return;
    Traffic *traffic = port->traffic;
    g_mutex_lock(&traffic->lock);
    port->closing = true;
    g_cond_broadcast(&traffic->changed);
    g_mutex_unlock(&traffic->lock);
    shutdown(port->fd, SHUT_RDWR);
    g_thread_join(g_steal_pointer(&port->thread));
    fd_close(&port->fd);

    LOCK_SCOPE(&traffic->lock);
    for (unsigned i = 0; i < traffic->connections->len; i++) {
        const Connection *connection = traffic->connections->pdata[i];
        if (connection->host == port->host)
            shutdown(connection->fd, SHUT_RDWR);
    }
}

static void port_free(void *port)
{
    port_close(port);
    g_free(port);
}

static bool find_port(const Ports *ports, int64_t host, unsigned *ret_index)
{
    for (unsigned i = 0; i < ports->published->len; i++) {
        if (((const Port *)ports->published->pdata[i])->host == host) {
            *ret_index = i;
            return true;
        }
    }
    return false;
}

static bool add_one(Ports *ports, const json_t *wanted, GError **error)
{
    static const Field fields[] = {
        { "host", FIELD_INTEGER, true },
        { "guest", FIELD_INTEGER, true },
        { "automatic", FIELD_BOOLEAN },
        { 0 },
    };
    if (!json_check_fields(wanted, fields, error))
        return false;
    int64_t host = json_get_integer(wanted, "host", -1);
    int64_t guest = json_get_integer(wanted, "guest", -1);
    unsigned index;
    if (host < 0 || host > UINT16_MAX || guest < 1 || guest > UINT16_MAX)
        return fail(error, "port.invalid",
                    "a port is a number from 1 to 65535\nOn the host, 0 picks a free one.");
    if (host && find_port(ports, host, &index))
        return fail(error, "port.exists",
                    "host port %d is published already\nEach host port leads to one guest port.",
                    (int)host);
    if (ports->published->len == PORTS_MAX_PUBLISHED)
        return fail(error, "port.too_large",
                    "a sandbox publishes at most %d ports\nRemove one with `kosa8 sandbox port`.",
                    PORTS_MAX_PUBLISHED);

    Port *port = g_new(Port, 1);
    *port = (Port){ (uint16_t)host, (uint16_t)guest, !host || json_get_bool(wanted, "automatic") };
    g_ptr_array_add(ports->published, port);
    return !ports->sandbox || port_open(port, ports, error);
}

static bool add_all(Ports *ports, const json_t *wanted, GError **error)
{
    LOCK_SCOPE(&ports->lock);
    int before = (int)ports->published->len;
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        if (!add_one(ports, json_array_get(wanted, i), error)) {
            g_ptr_array_set_size(ports->published, before);
            return false;
        }
    }
    return true;
}

Ports *ports_new(const json_t *wanted, GError **error)
{
    g_autoptr(Ports) ports = g_new0(Ports, 1);
    g_mutex_init(&ports->lock);
    ports->published = g_ptr_array_new_with_free_func(port_free);
    ports->traffic = g_atomic_rc_box_new0(Traffic);
    g_mutex_init(&ports->traffic->lock);
    g_cond_init(&ports->traffic->changed);
    ports->traffic->connections = g_ptr_array_new();
    return add_all(ports, wanted, error) ? g_steal_pointer(&ports) : NULL;
}

void ports_free(Ports *ports)
{
    if (!ports)
        return;
    g_ptr_array_unref(ports->published);
    g_atomic_rc_box_release_full(ports->traffic, traffic_clear);
    g_mutex_clear(&ports->lock);
    g_free(ports);
}

static void close_all(Ports *ports)
{
    for (unsigned i = 0; i < ports->published->len; i++)
        port_close(ports->published->pdata[i]);
    g_clear_pointer(&ports->sandbox, sandbox_unref);
}

bool ports_listen(Ports *ports, Sandbox *sandbox, GError **error)
{
    LOCK_SCOPE(&ports->lock);
    if (ports->sandbox)
        return true;
    ports->sandbox = sandbox_ref(sandbox);
    for (unsigned i = 0; i < ports->published->len; i++) {
        if (!port_open(ports->published->pdata[i], ports, error)) {
            close_all(ports);
            return false;
        }
    }
    return true;
}

void ports_close(Ports *ports)
{
    LOCK_SCOPE(&ports->lock);
    close_all(ports);
}

json_t *ports_describe(Ports *ports)
{
    LOCK_SCOPE(&ports->lock);
    json_t *list = json_array();
    for (unsigned i = 0; i < ports->published->len; i++) {
        const Port *port = ports->published->pdata[i];
        json_array_append_new(list, json_pack("{si si sb}", "host", port->host, "guest",
                                              port->guest, "automatic", port->automatic));
    }
    return list;
}

static json_t *list_ports(const Sandbox *sandbox)
{
    return json_pack("{so}", "ports", ports_describe(sandbox_ports_of(sandbox)));
}

json_t *sandbox_ports(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, name, error);
    return sandbox ? list_ports(sandbox) : NULL;
}

json_t *sandbox_add_port(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "ports", FIELD_ARRAY, true }, { 0 } };
    if (!json_check_fields(args, fields, error))
        return NULL;
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, name, error);
    if (!sandbox || !add_all(sandbox_ports_of(sandbox), json_object_get(args, "ports"), error) ||
        !sandbox_save(sandbox, error))
        return NULL;
    return list_ports(sandbox);
}

static bool remove_port(Ports *ports, int64_t host)
{
    LOCK_SCOPE(&ports->lock);
    unsigned index;
    return find_port(ports, host, &index) && g_ptr_array_remove_index(ports->published, index);
}

json_t *sandbox_remove_port(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "host", FIELD_INTEGER, true }, { 0 } };
    if (!json_check_fields(args, fields, error))
        return NULL;
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, name, error);
    if (!sandbox)
        return NULL;
    int64_t host = json_get_integer(args, "host", -1);
    if (!remove_port(sandbox_ports_of(sandbox), host))
        return fail_null(error, "port.not_found",
                         "%s does not publish host port %" G_GINT64_FORMAT "\n"
                         "See `kosa8 sandbox port %s ls`.",
                         name, host, name);
    return sandbox_save(sandbox, error) ? list_ports(sandbox) : NULL;
}
