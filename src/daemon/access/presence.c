#include "daemon/access/presence.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/lock.h"
#include "daemon/access/identity.h"
#include "govern/grant.h"
#include "http/api.h"
#include "sandbox/governance.h"

#define WATCH_INTERVAL_US (2 * G_TIME_SPAN_SECOND)
#define MAX_CONNECTIONS_EACH 256

struct Presence {
    Engine *engine;
    Policy *policy; /* that it began under */
    Caller caller;
    json_t *grant;
    int fd;
};

static GMutex lock;
static GList *present;
static GHashTable *connections; /* a count, by user ID */

static bool refresh_or_stop(Engine *engine, GError **error)
{
    if (governance_refresh(engine, error))
        return true;
    kill(getpid(), SIGTERM);
    return false;
}

Presence *presence_enter(Request *request, const Caller *peer, GError **error)
{
    Engine *engine = request->engine;
    if (!refresh_or_stop(engine, error))
        return NULL;
    Credentials shown = { http_header(request->head, "Authorization"),
                          http_header(request->head, API_AGENT_HEADER) };
    g_autoptr(Policy) policy = engine_policy(engine);
    g_autoptr(json_t) grant = NULL;
    Caller caller;
    if (!identity_resolve(policy, engine->depot->store, peer, &shown, &caller, &grant, error))
        return NULL;

    Presence *presence = g_new(Presence, 1);
    *presence = (Presence){ engine, g_steal_pointer(&policy), caller, g_steal_pointer(&grant),
                            request->socket->fd };
    request->caller = &presence->caller;
    request->grant = presence->grant;
    caller_set_current(request->caller);
    grant_set_current(request->grant);
    LOCK_SCOPE(&lock);
    present = g_list_prepend(present, presence);
    return presence;
}

void presence_leave(Presence *presence)
{
    g_mutex_lock(&lock);
    present = g_list_remove(present, presence);
    g_mutex_unlock(&lock);
    caller_set_current(NULL);
    grant_set_current(NULL);
    /* What it made under the old policy may have come too late for the new one's sweep. */
    g_autoptr(Policy) policy = engine_policy(presence->engine);
    if (policy != presence->policy)
        governance_sweep(presence->engine);
    policy_unref(presence->policy);
    json_decref(presence->grant);
    g_free(presence);
}

void presence_review(Engine *engine)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    LOCK_SCOPE(&lock);
    for (GList *item = present; item; item = item->next) {
        const Presence *presence = item->data;
        Caller now;
        g_autoptr(json_t) grant = NULL;
        if (!identity_resolve(policy, engine->depot->store, &presence->caller, &(Credentials){ 0 },
                              &now, &grant, NULL) ||
            now.kind != presence->caller.kind)
            shutdown(presence->fd, SHUT_RDWR);
    }
}

static void *watch(void *engine)
{
    do {
        presence_review(engine);
        g_usleep(WATCH_INTERVAL_US);
    } while (refresh_or_stop(engine, NULL));
    return NULL;
}

void presence_watch(Engine *engine)
{
    g_thread_unref(g_thread_new("watch", watch, engine));
}

static bool add_to_count(uid_t uid, int change)
{
    LOCK_SCOPE(&lock);
    if (!connections)
        connections = g_hash_table_new(NULL, NULL);
    void *key = GUINT_TO_POINTER(uid); // NOLINT(performance-no-int-to-ptr)
    int count = GPOINTER_TO_INT(g_hash_table_lookup(connections, key)) + change;
    if (count == 0)
        g_hash_table_remove(connections, key);
    else if (count <= MAX_CONNECTIONS_EACH)
        g_hash_table_insert(connections, key,
                            GINT_TO_POINTER(count)); // NOLINT(performance-no-int-to-ptr)
    return count <= MAX_CONNECTIONS_EACH;
}

bool presence_count_connection(const Caller *peer, GError **error)
{
    return peer->is_operator || add_to_count(peer->uid, 1) ||
           fail(error, "daemon.busy",
                "%s has %d connections already\nTry again when some commands have ended.",
                peer->name, MAX_CONNECTIONS_EACH);
}

void presence_uncount_connection(const Caller *peer)
{
    if (!peer->is_operator)
        add_to_count(peer->uid, -1);
}
