#include "sandbox/events.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/lock.h"
#include "channel/client_frame.h"
#include "govern/caller.h"
#include "sandbox/core/state.h"

/* A client that has read nothing for this long is dropped. */
#define SEND_TIMEOUT_MS 300000

typedef struct {
    int64_t time;
    char *text, *owner;
} Event;

static GMutex lock;
static Event ring[EVENTS_KEPT];
static uint64_t published;
static GSList *bells;

/* Takes `event`. */
static void publish(json_t *event, const char *owner)
{
    LOCK_SCOPE(&lock);
    Event *slot = &ring[published++ % EVENTS_KEPT];
    slot->time = g_get_real_time();
    json_object_set_new(event, "time_us", json_integer(slot->time));
    g_free(slot->text);
    g_free(slot->owner);
    slot->owner = g_strdup(owner);
    slot->text = json_canonical(event);
    json_decref(event);
    for (GSList *bell = bells; bell; bell = bell->next)
        eventfd_write(GPOINTER_TO_INT(bell->data), 1);
}

void events_publish(Sandbox *sandbox, const char *action, json_t *detail)
{
    g_autoptr(Record) record = sandbox_record(sandbox);
    json_t *event = json_pack("{ss ss ss ss ss? so? sb}", "type", "sandbox", "action", action,
                              "name", sandbox_name(sandbox), "id", record->id, "image",
                              json_get_string(record->profile, "image"), "labels",
                              json_deep_copy(json_object_get(record->profile, "labels")),
                              "container", sandbox->main != NULL);
    json_object_update_new(event, detail);
    publish(event, json_get_string(record->profile, "owner"));
}

void events_publish_action(const char *action, const char *target, const char *owner)
{
    static const char *const types[] = { "image", "volume", "network", NULL };
    g_auto(GStrv) parts = g_strsplit(action, ".", 2);
    json_t *event = g_strv_contains(types, parts[0]) ? json_pack("{ss ss ss}", "type", parts[0],
                                                                 "action", parts[1], "name", target)
                                                     : NULL;
    if (event)
        publish(event, owner);
}

bool events_watch(const json_t *args, EventWatch *ret, GError **error)
{
    static const Field fields[] = { { "since_us", FIELD_INTEGER },
                                    { "until_us", FIELD_INTEGER },
                                    { 0 } };
    if (!json_check_fields(args, fields, error))
        return false;
    LOCK_SCOPE(&lock);
    int64_t since = json_get_integer(args, "since_us", -1);
    *ret = (EventWatch){ since < 0 ? published : 0, since,
                         MAX(json_get_integer(args, "until_us", 0), 0) };
    return true;
}

static bool take_next(EventWatch *watch, ByteQueue *out)
{
    LOCK_SCOPE(&lock);
    watch->next = MAX(watch->next, published - MIN(published, EVENTS_KEPT));
    if (watch->next == published)
        return false;
    const Event *event = &ring[watch->next++ % EVENTS_KEPT];
    if (caller_sees(caller_current(), event->owner) && event->time >= watch->since &&
        (!watch->until || event->time <= watch->until))
        client_frame_put(out, CLIENT_FRAME_STDOUT, event->text, strlen(event->text));
    return true;
}

static bool send_new(EventWatch *watch, int client)
{
    ByteQueue frame = { 0 };
    bool sent = true;
    while (sent && take_next(watch, &frame)) {
        sent = fd_write_all(client, frame.bytes, frame.size, deadline_in(SEND_TIMEOUT_MS));
        byte_queue_clear(&frame);
    }
    return sent;
}

void events_serve(EventWatch *watch, int client)
{
    auto_fd bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        return;
    g_mutex_lock(&lock);
    bells = g_slist_prepend(bells, GINT_TO_POINTER(bell));
    g_mutex_unlock(&lock);

    Deadline end =
        watch->until ? deadline_in((watch->until - g_get_real_time()) / 1000) : DEADLINE_NEVER;
    struct pollfd fds[] = { { client, 0 }, { bell, POLLIN } };
    while (send_new(watch, client) && deadline_left(end) != 0 && !fds[0].revents) {
        eventfd_t rings;
        poll(fds, G_N_ELEMENTS(fds), deadline_left(end));
        eventfd_read(bell, &rings);
    }

    LOCK_SCOPE(&lock);
    bells = g_slist_remove(bells, GINT_TO_POINTER(bell));
}
