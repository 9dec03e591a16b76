/* mcp_door.c - the way from a sandbox's broker to the gateway.
 *
 * For each byte that the broker sends, it gets a connection on which only the gateway's routes for
 * agents exist, and whose caller is that sandbox's agent. */
#include <stdatomic.h>
#include <sys/socket.h>

#include "daemon/mcp.h"
#include "mcp/gateway/gateway.h"
#include "sandbox/core/state.h"

#define MAX_CONNECTIONS 48
#define MAX_ROUTES 8

typedef struct {
    const Network *network; /* only compared, since a sandbox's name can change */
    int fd;
    atomic_uint connections;
} Door;

typedef struct {
    Door *door;
    Delegate delegate;
    int fd;
} Visit;

static Service narrow_service;

static void door_clear(void *data)
{
    Door *door = data;
    fd_close(&door->fd);
}

static void end_visit(Visit *visit)
{
    visit->door->connections--;
    g_atomic_rc_box_release_full(visit->door, door_clear);
    fd_close(&visit->fd);
    g_free(visit);
}

static void *serve_visit(void *data)
{
    Visit *visit = data;
    service_serve_delegate(&visit->delegate, visit->fd);
    end_visit(visit);
    return NULL;
}

static Sandbox *sandbox_behind(const Door *door)
{
    g_autoptr(GPtrArray) sandboxes = engine_sandboxes(narrow_service.engine);
    for (guint i = 0; i < sandboxes->len; i++)
        if (sandbox_network(sandboxes->pdata[i]) == door->network)
            return sandbox_ref(sandboxes->pdata[i]);
    return NULL;
}

/* The broker's end, or -1. */
static int admit(Door *door)
{
    g_autoptr(Sandbox) sandbox = sandbox_behind(door);
    int ends[2];
    if (!sandbox || door->connections >= MAX_CONNECTIONS ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    g_autoptr(Record) record = sandbox_record(sandbox);
    Caller person = caller_of_owner(json_get_string(record->profile, "owner"));
    Caller agent = caller_inside(&person, sandbox_name(sandbox), record->id,
                                 json_get_string(record->profile, "lineage"));

    Visit *visit = g_new(Visit, 1);
    *visit = (Visit){ g_atomic_rc_box_acquire(door), { &narrow_service, agent }, ends[1] };
    door->connections++;
    GThread *thread = g_thread_try_new("insider", serve_visit, visit, NULL);
    if (thread)
        g_thread_unref(thread);
    else
        end_visit(visit);
    return ends[0];
}

static void *keep_door(void *data)
{
    Door *door = data;
    /* A plain read makes the kernel discard any descriptor that the broker sends. */
    for (char byte; fd_read_some(door->fd, &byte, 1, DEADLINE_NEVER) == 1;) {
        auto_fd connection = admit(door);
        if (fd_send(door->fd, &byte, 1, connection) != 1)
            break;
    }
    g_atomic_rc_box_release_full(door, door_clear);
    return NULL;
}

static int open_door(const Network *network)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    Door *door = g_atomic_rc_box_new0(Door);
    door->network = network;
    door->fd = ends[1];
    GThread *thread = g_thread_try_new("door", keep_door, door, NULL);
    if (thread)
        g_thread_unref(thread);
    else
        g_atomic_rc_box_release_full(door, door_clear);
    return ends[0];
}

void mcp_open_doors(const Service *service)
{
    static Route routes[MAX_ROUTES + 1];
    size_t count = 0;
    for (const Route *route = service->routes; route->method && count < MAX_ROUTES; route++)
        if (route->open == OPEN_TO_AGENTS && g_str_has_prefix(route->path, "/v1/mcp/"))
            routes[count++] = *route;
    narrow_service = *service;
    narrow_service.routes = routes;
    network_set_door_opener(open_door);
}
