#include "daemon/gate.h"

#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/lock.h"
#include "daemon/access/permission.h"
#include "daemon/detail.h"
#include "sandbox/events.h"

#define STRANGERS_LOGGED_PER_MINUTE 60

static Caller caller_of(uid_t uid)
{
    Caller caller = { .uid = uid, .is_operator = uid == geteuid() };
    struct passwd entry, *found = NULL;
    char strings[4096];
    if (getpwuid_r(uid, &entry, strings, sizeof strings, &found) == 0 && found)
        g_strlcpy(caller.name, found->pw_name, sizeof caller.name);
    else
        g_snprintf(caller.name, sizeof caller.name, "uid:%u", (unsigned)uid);
    return caller;
}

Gate gate_for_this_user(AuditLog *audit)
{
    return (Gate){ .audit = audit, .owner = caller_of(geteuid()) };
}

bool gate_identify(const Gate *gate, int socket, Caller *ret, GError **error)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return fail_errno(error, "cannot tell who is calling");
    *ret = peer.uid == gate->owner.uid ? gate->owner : caller_of(peer.uid);
    return true;
}

static AuditEvent event_by(const Caller *caller, const char *action, const char *status)
{
    return (AuditEvent){ .actor_kind = caller_actor_kind(caller),
                         .actor = caller->name,
                         .action = action,
                         .target = "",
                         .status = status };
}

/* For what has happened, whether or not it can be recorded. */
static bool record_afterwards(const Gate *gate, const AuditEvent *event)
{
    g_autoptr(GError) error = NULL;
    if (audit_log_append(gate->audit, event, NULL, &error))
        return true;
    g_message("the audit log lacks \"%s %s %s\": %s", event->action, event->target, event->status,
              error->message);
    return false;
}

bool gate_admit(const Gate *gate, const Caller *caller, GError **error)
{
    if (caller->uid == gate->owner.uid || gate->shared)
        return true;
    AuditEvent event = event_by(caller, "daemon.connect", "denied");
    record_afterwards(gate, &event);
    return fail(error, "daemon.denied",
                "this daemon serves only %s\nSet KOSA8_HOME to a folder of your own.",
                gate->owner.name);
}

/* Whose it is, so that each caller can be shown its own part of the log. */
static json_t *refs_of(const Caller *caller)
{
    return json_pack("{s:s*, s:s*, s:s*}", "owner", *caller->owner ? caller->owner : NULL, "token",
                     *caller->token ? caller->token : NULL, "address",
                     *caller->address ? caller->address : NULL);
}

/* Anyone on a shared server can be refused at will, and must not fill the disk that way. */
static bool may_log_stranger(void)
{
    static GMutex lock;
    static int64_t minute, logged;
    LOCK_SCOPE(&lock);
    int64_t now = g_get_monotonic_time() / G_TIME_SPAN_MINUTE;
    logged = now == minute ? logged + 1 : 1;
    minute = now;
    return logged <= STRANGERS_LOGGED_PER_MINUTE;
}

void gate_note_stranger(const Gate *gate, const Caller *peer, const GError *reason)
{
    g_autoptr(json_t) detail = detail_of_error(reason);
    AuditEvent event = event_by(peer, "daemon.connect", "denied");
    event.detail = detail;
    if (may_log_stranger())
        record_afterwards(gate, &event);
}

bool gate_permit(const Gate *gate, const Route *route, const Request *request, GError **error)
{
    if (permission_check_route(route, request->caller, request->grant, error) &&
        permission_check_args(route, request, error))
        return true;
    g_autoptr(json_t) detail = detail_of_refusal(route->class, request, *error),
                      refs = refs_of(request->caller);
    json_object_set_new(detail, "route", json_string(route->path));
    AuditEvent event = event_by(request->caller, route->action ? route->action : "api.read",
                                detail_status(NULL, *error));
    event.target = detail_target(request, NULL);
    event.detail = detail;
    event.refs = refs;
    record_afterwards(gate, &event);
    return false;
}

void gate_note(const Gate *gate, const char *action)
{
    g_autoptr(json_t) detail =
        json_pack("{s:s, s:i}", "version", KOSA8_VERSION, "pid", (int)getpid());
    AuditEvent event = event_by(&gate->owner, action, "ok");
    event.detail = detail;
    record_afterwards(gate, &event);
}

static json_t *act(const Route *route, Request *request, GError **error)
{
    request->subject = route->subject;
    json_t *result = route->handler
                         ? route->handler(request, error)
                         : route->operation(request->engine, request->name, request->args, error);
    if (!result && !*error)
        fail(error, "internal.failed", "%s %s failed without saying why", route->method,
             route->path);
    return result;
}

static void warn_unlogged(json_t *result)
{
    if (!json_is_array(json_object_get(result, "notices")))
        json_object_set_new(result, "notices", json_array());
    json_array_append_new(json_object_get(result, "notices"),
                          json_string("this was done, but the audit log holds only its intent: "
                                      "the result could not be written"));
}

json_t *gate_perform(const Gate *gate, const Caller *caller, const Route *route, Request *request,
                     GError **error)
{
    request->caller = caller;
    if (request_wants_description(request))
        return approvals_describe(gate->approvals, route, request, error);
    if (route->class == CLASS_READ)
        return act(route, request, error);

    g_auto(Clearance) clearance = { 0 };
    bool cleared = clearance_obtain(gate->approvals, route, request, &clearance, error);
    g_autoptr(json_t) asked = cleared ? detail_of_request(clearance.class, request)
                                      : detail_of_refusal(clearance.class, request, *error);
    AuditEvent event = event_by(caller, route->action, "intent");
    event.target = detail_target(request, NULL);
    g_autoptr(json_t) refs = refs_of(caller);
    event.detail = asked;
    json_object_update(refs, clearance.refs);
    event.refs = json_object_size(refs) ? refs : NULL;
    if (!cleared) {
        event.status = detail_status(NULL, *error);
        record_afterwards(gate, &event);
        return NULL;
    }
    uint64_t intent;
    if (!audit_log_append(gate->audit, &event, &intent, error)) {
        g_prefix_error(error, "nothing was done, since it could not be logged: ");
        return NULL;
    }

    json_t *result = act(route, request, error);
    clearance_report(gate->approvals, route, request, result);

    g_autoptr(json_t) outcome = result ? detail_of_result(result) : detail_of_error(*error);
    json_object_set_new(refs, "intent", json_integer((json_int_t)intent));
    event.status = detail_status(result, *error);
    event.target = detail_target(request, result);
    event.detail = outcome;
    event.refs = refs;
    if (!record_afterwards(gate, &event) && result)
        warn_unlogged(result);
    if (result) {
        const char *image = json_get_string(request->args, "image");
        events_publish_action(route->action, *event.target || !image ? event.target : image,
                              caller->owner);
    }
    return result;
}
