/* Starting, stopping and removing containers. */
#include <signal.h>

#include "docker/container/container.h"
#include "docker/endpoints.h"
#include "docker/filters.h"
#include "docker/link.h"
#include "docker/values.h"

#define SANDBOX "/v1/sandboxes/%s"
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define MAX_TIMEOUT_SECONDS 31536000

/* Takes `started`. The CLI chooses its exit status by these words of the error. */
static bool answer_started(Call *call, json_t *started, GError **error)
{
    g_autoptr(json_t) container = started;
    const char *problem = json_get_string(container_main(container), "error");
    int64_t status = json_get_integer(container_main(container), "exit_code", 0);
    if (problem)
        return fail(error, "command.invalid", "cannot start the container: %s%s", problem,
                    status == STATUS_NOT_FOUND    ? " (executable file not found)"
                    : status == STATUS_CANNOT_RUN ? " (permission denied)"
                                                  : "");
    return container && call_answer_empty(call, 204, error);
}

bool docker_container_start(Call *call, GError **error)
{
    static const char *const refused[] = { "checkpoint", "checkpoint-dir", NULL };
    g_autoptr(json_t) container =
        call_refuse(call, refused, error) ? container_find(call, call->name, error) : NULL;
    if (!container)
        return false;
    if (container_is_up(container) && g_str_equal(text_or(container, "state", ""), "running"))
        return container_check_running(container, error) && call_answer_empty(call, 304, error);
    return answer_started(
        call, call_native(call, "POST", SANDBOX "/start", container_name(container), NULL, error),
        error);
}

static json_t *stop_arguments(const Call *call, GError **error)
{
    int64_t seconds = 0;
    int number = 0;
    const char *name = call_text(call, "signal");
    if (!call_number(call, "t", &seconds, error) || (name && !signal_parse(name, &number, error)))
        return NULL;
    return json_pack(
        "{so* so*}", "signal", name ? json_integer(number) : NULL, "timeout_ms",
        call_text(call, "t") ? json_integer(CLAMP(seconds, -1, MAX_TIMEOUT_SECONDS) * 1000) : NULL);
}

bool docker_container_stop(Call *call, GError **error)
{
    g_autoptr(json_t) args = stop_arguments(call, error);
    g_autoptr(json_t) container = args ? container_find(call, call->name, error) : NULL;
    if (container && !container_is_up(container))
        return call_answer_empty(call, 304, error);
    return container &&
           call_answer_done(call,
                            call_native(call, "POST", SANDBOX "/main/stop",
                                        container_name(container), json_incref(args), error),
                            error);
}

bool docker_container_restart(Call *call, GError **error)
{
    json_t *args = stop_arguments(call, error);
    return args &&
           answer_started(call, container_post(call, SANDBOX "/main/restart", args, error), error);
}

bool docker_container_kill(Call *call, GError **error)
{
    int number = SIGKILL;
    const char *name = call_text(call, "signal");
    if (name && !signal_parse(name, &number, error))
        return false;
    g_autoptr(json_t) container = container_find(call, call->name, error);
    if (!container || (!container_is_up(container) && !container_check_running(container, error)))
        return false;
    const char *route = number == SIGKILL ? SANDBOX "/main/stop" : SANDBOX "/main/signal";
    return call_answer_done(call,
                            call_native(call, "POST", route, container_name(container),
                                        json_pack("{si}", "signal", number), error),
                            error);
}

static bool set_paused(Call *call, bool paused, GError **error)
{
    json_t *args = json_pack("{sb}", "paused", paused);
    return call_answer_done(call, container_post(call, SANDBOX "/main/pause", args, error), error);
}

bool docker_container_pause(Call *call, GError **error)
{
    return set_paused(call, true, error);
}

bool docker_container_unpause(Call *call, GError **error)
{
    return set_paused(call, false, error);
}

bool docker_container_rename(Call *call, GError **error)
{
    const char *name = call_text(call, "name");
    json_t *args = json_pack("{ss}", "to", name ? name + (*name == '/') : "");
    return call_answer_done(call, container_post(call, SANDBOX "/rename", args, error), error);
}

bool docker_container_update(Call *call, GError **error)
{
    static const Option options[] = { { "RestartPolicy", "o" }, { 0 } };
    g_autoptr(json_t) wanted = options_accept(call->body, options, "", error);
    json_t *restart =
        wanted ? restart_settings_for(json_object_get(wanted, "RestartPolicy"), error) : NULL;
    g_autoptr(json_t) args = restart ? json_pack("{so}", "restart", restart) : NULL;
    if (!args)
        return false;
    /* A policy without a name leaves the container's as it is. */
    g_autoptr(json_t) result = value_is_blank(wanted) ? container_find(call, call->name, error)
                                                      : container_post(call, SANDBOX "/main/update",
                                                                       json_incref(args), error);
    return result && call_answer(call, 200, json_pack("{s[]}", "Warnings"), error);
}

bool docker_container_resize(Call *call, GError **error)
{
    int64_t rows = 0, columns = 0;
    if (!call_number(call, "h", &rows, error) || !call_number(call, "w", &columns, error))
        return false;
    json_t *args = json_pack("{sI sI}", "rows", (json_int_t)rows, "columns", (json_int_t)columns);
    g_autoptr(json_t) result = container_post(call, SANDBOX "/main/resize", args, error);
    return result && call_answer_empty(call, 200, error);
}

/* The head goes at once: a client starts the container only when it has that. */
bool docker_container_wait(Call *call, GError **error)
{
    g_autoptr(json_t) container = container_find(call, call->name, error);
    g_autoptr(Link) link =
        container ? link_open(call, "GET", container_name(container), "/main/wait",
                              json_pack("{ss*}", "until", call_text(call, "condition")), error)
                  : NULL;
    if (!link || !call_stream(call, "application/json", error))
        return false;
    for (ClientFrame frame; link_next(link, &frame);)
        continue;
    if (!link->exit)
        return fail(error, "http.io", "the wait was cut short");
    return call_send(
        call, json_pack("{sO sn}", "StatusCode", json_object_get(link->exit, "status"), "Error"),
        error);
}

bool docker_container_remove(Call *call, GError **error)
{
    g_autoptr(json_t) container = call_refuse(call, (const char *[]){ "link", NULL }, error)
                                      ? container_find(call, call->name, error)
                                      : NULL;
    if (!container)
        return false;
    const char *name = container_name(container);
    bool force = call_flag(call, "force");
    if (container_is_up(container) && !force)
        return fail(error, "container.conflict",
                    "container %s is %s\nStop it first, or run `docker rm -f %s`.", name,
                    container_status(container), name);
    json_t *args = json_pack("{sb}", "force", force);
    return call_answer_done(call, call_native(call, "DELETE", SANDBOX, name, args, error), error);
}

bool docker_container_prune(Call *call, GError **error)
{
    g_autoptr(json_t) filters = filters_of(call, " label label! until ", error);
    g_autoptr(json_t) containers = filters ? container_all(call, error) : NULL;
    g_autoptr(json_t) removed = json_array();
    for (size_t i = 0; i < json_array_size(containers); i++) {
        const json_t *container = json_array_get(containers, i);
        g_autofree char *id = container_id(container);
        bool gone = false;
        if (!container_is_up(container) &&
            filters_pass_common(filters, json_object_get(container, "labels"),
                                time_in(container, "created")) &&
            !call_prune(call, SANDBOX, container_name(container), &gone, error))
            return false;
        if (gone)
            json_array_append_new(removed, json_string(id));
    }
    return containers &&
           call_answer(call, 200,
                       json_pack("{sO si}", "ContainersDeleted", removed, "SpaceReclaimed", 0),
                       error);
}
