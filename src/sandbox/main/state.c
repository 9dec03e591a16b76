/* Storing and describing what has become of a main process. */
#include "sandbox/main/state.h"

#include <sys/eventfd.h>

#include "base/file.h"
#include "base/lock.h"

#define STATE_VERSION 1
#define STATE_FILE "state.json"
#define MAX_STATE_SIZE 65536
/* As in Docker: nobody saw it end. */
#define STATUS_UNKNOWN 255

static const char *const status_names[] = {
    [MAIN_CREATED] = "created",
    [MAIN_RUNNING] = "running",
    [MAIN_RESTARTING] = "restarting",
    [MAIN_EXITED] = "exited",
};

static void load(MainProcess *main, bool frozen)
{
    g_autofree char *path = g_build_filename(main->folder, STATE_FILE, NULL);
    size_t size;
    g_autofree char *text = file_read(path, MAX_STATE_SIZE, &size, NULL);
    g_autoptr(json_t) stored = text ? json_parse(text, size, NULL) : NULL;
    if (json_get_integer(stored, "version", 0) != STATE_VERSION)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(status_names); i++)
        if (g_strcmp0(json_get_string(stored, "status"), status_names[i]) == 0)
            main->status = (MainStatus)i;
    main->exit_code = (int)json_get_integer(stored, "exit_code", 0);
    main->error = g_strdup(json_get_string(stored, "error"));
    main->started = json_get_integer(stored, "started", 0);
    main->finished = json_get_integer(stored, "finished", 0);
    main->restarts = json_get_integer(stored, "restarts", 0);
    main->stay_down = json_get_bool(stored, "stay_down");
    if (json_object_get(stored, "restart")) {
        json_decref(main->restart);
        main->restart = json_incref(json_object_get(stored, "restart"));
    }
    if (main->status == MAIN_RUNNING && !frozen)
        main->exit_code = STATUS_UNKNOWN;
    if (main->status == MAIN_RESTARTING || (main->status == MAIN_RUNNING && !frozen))
        main->status = MAIN_EXITED;
}

MainProcess *main_new(const json_t *profile, const char *folder, bool frozen)
{
    const json_t *settings = json_object_get(profile, "main");
    if (!json_is_object(settings))
        return NULL;
    MainProcess *main = g_new0(MainProcess, 1);
    main->settings = json_deep_copy(settings);
    main->restart = json_deep_copy(json_object_get(settings, "restart"));
    main->folder = g_build_filename(folder, "main", NULL);
    main->listeners = g_ptr_array_new();
    main->probes = json_array();
    load(main, frozen);
    return main;
}

void main_free(MainProcess *main)
{
    if (!main)
        return;
    json_decref(main->settings);
    json_decref(main->restart);
    json_decref(main->probes);
    g_ptr_array_unref(main->listeners);
    byte_queue_clear(&main->input);
    g_free(main->folder);
    g_free(main->error);
    g_free(main);
}

void main_save(MainProcess *main)
{
    g_mutex_lock(&main->lock);
    g_autoptr(json_t) state = json_pack(
        "{si ss si ss* sI sI sI sb sO*}", "version", STATE_VERSION, "status",
        status_names[main->status], "exit_code", main->exit_code, "error", main->error, "started",
        (json_int_t)main->started, "finished", (json_int_t)main->finished, "restarts",
        (json_int_t)main->restarts, "stay_down", main->stay_down, "restart", main->restart);
    g_mutex_unlock(&main->lock);
    g_autofree char *text = json_canonical(state);
    g_autofree char *path = g_build_filename(main->folder, STATE_FILE, NULL);
    g_autoptr(GError) error = NULL;
    if (!folder_make(main->folder, &error) || !file_replace(path, text, strlen(text), &error))
        g_message("cannot store the state of a main process: %s", error->message);
}

json_t *main_describe(Sandbox *sandbox)
{
    MainProcess *main = sandbox->main;
    if (!main)
        return json_null();
    g_autoptr(Record) record = sandbox_record(sandbox);
    LOCK_SCOPE(&main->lock);
    bool paused = main->status == MAIN_RUNNING && (main->paused || record->suspension);
    json_t *description = json_deep_copy(main->settings);
    json_object_update_new(
        description, json_pack("{ss si ss? sI sI sI sO?}", "status",
                               paused ? "paused" : status_names[main->status], "exit_code",
                               main->exit_code, "error", main->error, "started_us",
                               (json_int_t)main->started, "finished_us", (json_int_t)main->finished,
                               "restarts", (json_int_t)main->restarts, "restart", main->restart));
    if (main->health)
        json_object_update_new(json_object_get(description, "health"),
                               json_pack("{ss sI so}", "status", main->health, "failing_streak",
                                         (json_int_t)main->failing_streak, "probes",
                                         json_deep_copy(main->probes)));
    return description;
}

bool main_is_new(const Sandbox *sandbox)
{
    return sandbox->main && sandbox->main->status == MAIN_CREATED;
}

bool main_check_present(const Sandbox *sandbox, GError **error)
{
    return sandbox->main ||
           fail(error, "main.conflict",
                "sandbox %s has no main process\nOnly a container has one: see docs/docker.md.",
                sandbox->name);
}

HeldSandbox *main_hold(Engine *engine, const char *name, const json_t *args, const Field *fields,
                       GError **error)
{
    g_autoptr(HeldSandbox) sandbox = sandbox_hold_for(engine, name, args, fields, error);
    return sandbox && main_check_present(sandbox, error) ? g_steal_pointer(&sandbox) : NULL;
}

void main_ring_listeners(MainProcess *main)
{
    for (unsigned i = 0; i < main->listeners->len; i++)
        eventfd_write(((MainListener *)main->listeners->pdata[i])->bell, 1);
}

void main_finish_listener(MainProcess *main, MainListener *listener, const json_t *denied)
{
    g_autoptr(json_t) exit = json_pack("{si sO*}", "status", main->exit_code, "denied", denied);
    g_autofree char *text = json_canonical(exit);
    client_frame_put(&listener->frames, CLIENT_FRAME_EXIT, text, strlen(text));
    listener->finished = true;
}

void main_finish_listeners(MainProcess *main, const json_t *denied)
{
    for (unsigned i = 0; i < main->listeners->len; i++) {
        MainListener *listener = main->listeners->pdata[i];
        if (!listener->finished && (!listener->until_removed || main->removed))
            main_finish_listener(main, listener, denied);
    }
    main_ring_listeners(main);
}
