#include "base/acceptor.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include "base/fd.h"

#define OUT_OF_DESCRIPTORS_PAUSE_US (50 * G_TIME_SPAN_MILLISECOND)

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Address;

int acceptor_listen(const char *host, uint16_t *port, GError **error)
{
    bool v6 = strchr(host, ':');
    Address address = { .v6 = { .sin6_family = v6 ? AF_INET6 : AF_INET,
                                .sin6_port = htons(*port) } };
    void *bytes = v6 ? (void *)&address.v6.sin6_addr : &address.v4.sin_addr;
    if (inet_pton(address.any.sa_family, host, bytes) != 1) {
        fail(error, "address.invalid", "'%s' is not an IP address\nWrite one like 127.0.0.1.",
             host);
        return -1;
    }
    socklen_t size = v6 ? sizeof address.v6 : sizeof address.v4;
    auto_fd fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, &address.any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &size) < 0) {
        fail_errno(error, "cannot listen on port %u of %s", *port, host);
        return -1;
    }
    *port = ntohs(address.v4.sin_port);
    return fd_steal(&fd);
}

typedef struct {
    AcceptorVisit *visit;
    void *context;
    int *count;
    int fd;
} Connection;

static void connection_free(Connection *connection)
{
    fd_close(&connection->fd);
    g_atomic_int_add(connection->count, -1);
    g_free(connection);
}

static void *serve_connection(void *data)
{
    Connection *connection = data;
    connection->visit(connection->context, connection->fd);
    connection_free(connection);
    return NULL;
}

void acceptor_serve(int listener, int limit, AcceptorVisit *visit, void *context)
{
    for (int count = 0;;) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
            g_usleep(OUT_OF_DESCRIPTORS_PAUSE_US);
            continue;
        }
        Connection *connection =
            g_memdup2(&(Connection){ visit, context, &count, fd }, sizeof(Connection));
        GThread *thread = g_atomic_int_add(&count, 1) < limit
                              ? g_thread_try_new("connection", serve_connection, connection, NULL)
                              : NULL;
        if (thread)
            g_thread_unref(thread);
        else
            connection_free(connection);
    }
}
