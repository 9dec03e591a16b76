#include "sandbox/mounts/errand.h"

#include "channel/stream.h"
#include "channel/wire/request.h"
#include "sandbox/core/at_rest.h"
#include "sandbox/images/operations.h"

#define SILENCE_MAX_MS 300000
/* A sandbox is held meanwhile, so a guest that drips or sips must not hold it for good. */
#define ERRAND_TIMEOUT_MS 3600000

static ChannelStream *start(Channel *channel, const Errand *errand, GError **error)
{
    ChannelCommand command = {
        .argv = errand->argv, .user = "0", .tool = true, .input = errand->feed != NULL
    };
    return channel_start(channel, &command, error);
}

static bool finish(ChannelStream *stream, const Errand *errand, GError **error)
{
    ChannelExit end;
    channel_stream_close_input(stream);
    if (!channel_stream_finish(stream, deadline_in(SILENCE_MAX_MS), &end, error))
        return false;
    const char *code = end.status == WIRE_STATUS_MISSING  ? "guest.not_found"
                       : end.status == WIRE_STATUS_IN_USE ? "guest.conflict"
                                                          : "guest.failed";
    return end.status == 0 || fail(error, code, "%s failed in the sandbox: %s", errand->argv[0],
                                   g_strchomp(end.message));
}

typedef struct {
    ChannelStream *stream;
    Errand errand;
    Deadline deadline;
} Flow;

static Deadline next_deadline(const Flow *flow)
{
    return MIN(flow->deadline, deadline_in(SILENCE_MAX_MS));
}

static bool write_input(void *context, const void *bytes, size_t size, GError **error)
{
    const Flow *flow = context;
    return channel_stream_write(flow->stream, bytes, size, next_deadline(flow), error);
}

bool errand_run(Channel *channel, const Errand *errand, GError **error)
{
    g_autoptr(ChannelStream) stream = start(channel, errand, error);
    Flow flow = { stream, .deadline = deadline_in(ERRAND_TIMEOUT_MS) };
    return stream && (!errand->feed || errand->feed(errand->context, write_input, &flow, error)) &&
           finish(stream, errand, error);
}

static ssize_t read_output(void *context, void *bytes, size_t capacity, GError **error)
{
    Flow *fetch = context;
    ssize_t size = channel_stream_read(fetch->stream, bytes, capacity, next_deadline(fetch), error);
    return size != 0 || finish(fetch->stream, &fetch->errand, error) ? size : -1;
}

static Layer *fetch_from(const HeldSandbox *sandbox, Channel *channel, const char *const *argv,
                         GError **error)
{
    Work work = engine_work(sandbox->engine);
    work.layers = at_rest_depot(sandbox->engine, sandbox->record->profile)->layers;
    Flow fetch = { .errand = { argv }, .deadline = deadline_in(ERRAND_TIMEOUT_MS) };
    g_autoptr(ChannelStream) stream = fetch.stream = start(channel, &fetch.errand, error);
    return stream ? work_store_gzip(&work, read_output, &fetch, error) : NULL;
}

Instance *errand_start_machine(Engine *engine, const Record *record, Disk *disk,
                               const char *hostname, const char *machine_id, GError **error)
{
    const Hypervisor *hypervisor = engine_hypervisor(engine, error);
    g_autoptr(Manifest) booted =
        hypervisor ? templates_booted(engine->templates, hypervisor, &record->shape, error) : NULL;
    RestoreOptions options = { hypervisor, booted, record->image, disk };
    Instance *instance = booted ? instance_start(engine->admission, &options, false, error) : NULL;
    if (instance && !(channel_mount(machine_channel(instance->machine), error) &&
                      instance_wake(instance, hostname, machine_id, error)))
        g_clear_pointer(&instance, instance_free);
    return instance;
}

static Layer *fetch_from_disk(HeldSandbox *sandbox, Disk *disk, const char *const *argv,
                              GError **error)
{
    const Record *record = sandbox->record;
    Instance *instance =
        errand_start_machine(sandbox->engine, record, disk, sandbox->name, record->id, error);
    if (!instance)
        return NULL;
    Layer *layer = fetch_from(sandbox, machine_channel(instance->machine), argv, error);
    /* Nothing was written that matters, and the disk's journal mends the rest. */
    instance_free(instance);
    return layer;
}

static Layer *fetch_while_stopped(HeldSandbox *sandbox, const char *const *argv, GError **error)
{
    g_autoptr(Layer) layer = fetch_from_disk(sandbox, sandbox->record->disk, argv, error);
    return at_rest_put_disk_away(sandbox, layer ? error : NULL) ? g_steal_pointer(&layer) : NULL;
}

Layer *errand_fetch(HeldSandbox *sandbox, const char *const *argv, GError **error)
{
    const Manifest *saved = sandbox->record->suspension;
    if (sandbox->instance)
        return fetch_from(sandbox, sandbox->channel, argv, error);
    if (!saved)
        return fetch_while_stopped(sandbox, argv, error);
    g_autoptr(Disk) copy = disk_new(sandbox->engine->depot, saved->disk);
    Layer *layer = fetch_from_disk(sandbox, copy, argv, error);
    at_rest_remove_disk(sandbox->engine, sandbox->record, copy);
    return layer;
}
