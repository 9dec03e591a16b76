#include "daemon/audit.h"

#include <poll.h>

#include "audit/listing.h"
#include "daemon/access/sight.h"
#include "sandbox/audit.h"

#define FOLLOW_PAUSE_MS 200

typedef struct {
    Request *request;
    Sight *sight;
} Listener;

static bool is_visible(const AuditEntry *entry, void *data)
{
    const Listener *listener = data;
    g_autoptr(json_t) parts = json_pack(
        "{so* so* so* so* so*}", "time", audit_entry_value(entry, ENTRY_TIME), "actor_kind",
        audit_entry_value(entry, ENTRY_ACTOR_KIND), "action",
        audit_entry_value(entry, ENTRY_ACTION), "target", audit_entry_value(entry, ENTRY_TARGET),
        "refs", audit_entry_value(entry, ENTRY_REFS));
    return sight_shows(listener->sight, parts);
}

static bool begin_answer(Request *request, GError **error)
{
    return request->answered || request_answer_stream(request, error);
}

static bool send_entry(Reader line, void *data, GError **error)
{
    Request *request = ((Listener *)data)->request;
    g_autofree char *text = g_strdup_printf("%.*s\n", (int)line.left, line.at);
    return begin_answer(request, error) &&
           http_write_body(request->connection, text, line.left + 1, error);
}

static bool pause_following(void *data)
{
    Request *request = ((Listener *)data)->request;
    return begin_answer(request, NULL) &&
           !fd_wait(request->socket->fd, POLLRDHUP, deadline_in(FOLLOW_PAUSE_MS));
}

/* A query types its values, but a name may be all digits. */
static void restore_text(json_t *args)
{
    static const char *const keys[] = { "sandbox", "actor", "since", "until" };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const json_t *value = json_object_get(args, keys[i]);
        if (json_is_integer(value))
            json_object_set_new(args, keys[i],
                                json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value)));
    }
}

json_t *serve_audit_entries(Request *request, GError **error)
{
    g_autofree char *folder = engine_audit_folder(request->engine);
    g_autoptr(Sight) sight = sight_new(request);
    AuditListener listener = { send_entry, pause_following, &(Listener){ request, sight },
                               is_visible };
    restore_text(request->args);
    return audit_list(folder, request->args, &listener, error) && begin_answer(request, error)
               ? json_object()
               : NULL;
}
