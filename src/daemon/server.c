#include "daemon/server.h"

#include <errno.h>
#include <malloc.h>
#include <sys/socket.h>

#include "daemon/remote.h"

#define MAX_CONNECTIONS 1024
#define DRAIN_TIMEOUT_US (2 * G_TIME_SPAN_SECOND)
#define OUT_OF_DESCRIPTORS_PAUSE_US (50 * G_TIME_SPAN_MILLISECOND)

struct Server {
    const Service *service;
    GMutex lock;
    GCond emptied;
    unsigned connections;
};

typedef struct {
    Server *server;
    int fd;
    Face face;
} Visit;

Server *server_new(const Service *service)
{
    Server *server = g_new0(Server, 1);
    server->service = service;
    g_mutex_init(&server->lock);
    g_cond_init(&server->emptied);
    return server;
}

static bool enter(Server *server)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    if (server->connections == MAX_CONNECTIONS)
        return false;
    server->connections++;
    return true;
}

/* Whether it was the last. */
static bool leave(Server *server)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    if (--server->connections > 0)
        return false;
    g_cond_broadcast(&server->emptied);
    return true;
}

static void *serve_visit(void *data)
{
    g_autofree Visit *visit = data;
    if (visit->face == FACE_TLS)
        remote_serve(visit->server->service, fd_steal(&visit->fd));
    else
        service_serve(visit->server->service, visit->fd, visit->face);
    fd_close(&visit->fd);
    /* An idle daemon should be small, however busy it has been. */
    if (leave(visit->server))
        malloc_trim(0);
    return NULL;
}

static bool start_visit(Server *server, int fd, Face face)
{
    if (!enter(server))
        return false;
    Visit *visit = g_memdup2(&(Visit){ server, fd, face }, sizeof(Visit));
    GThread *thread = g_thread_try_new("request", serve_visit, visit, NULL);
    if (!thread) {
        g_free(visit);
        leave(server);
        return false;
    }
    g_thread_unref(thread);
    return true;
}

void server_accept(Server *server, int listener, Face face)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
        g_message("cannot accept a connection: %s", g_strerror(errno));
        g_usleep(OUT_OF_DESCRIPTORS_PAUSE_US);
    }
    if (fd < 0 || start_visit(server, fd, face))
        return;
    g_autoptr(GError) error = NULL;
    fail(&error, "daemon.busy",
         "the daemon cannot serve more connections at once (its limit is %d)\nTry again when some "
         "commands have ended.",
         MAX_CONNECTIONS);
    service_refuse(fd, face, error);
    fd_close(&fd);
}

void server_drain(Server *server)
{
    gint64 end = g_get_monotonic_time() + DRAIN_TIMEOUT_US;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->lock);
    while (server->connections > 0 && g_cond_wait_until(&server->emptied, &server->lock, end))
        continue;
}
