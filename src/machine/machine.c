#include "machine/machine.h"

#include "machine/guest_ram.h"
#include "machine/qemu.h"

#define ANSWER_TIMEOUT_MS 60000
#define COPY_ATTEMPTS_MAX 20

struct Machine {
    const Hypervisor *hypervisor;
    Shape shape;
    Layer *image;
    Disk *disk;
    RamFile *ram_file;
    GuestRam ram;
    Chain
        *memory; /* as last restored or captured; it differs from the file only in written pages */
    Qemu *qemu;
};

static bool write_remaining_memory(Machine *machine, GError **error)
{
    unsigned mapped = ram_file_chain(machine->ram_file)->len;
    if (mapped == machine->memory->len)
        return true;
    g_autoptr(Chain) rest = chain_slice(machine->memory, mapped, machine->memory->len);
    g_autoptr(PageTable) pages = page_table_of_chain(rest, machine->shape.memory, error);
    return pages && guest_ram_write(&machine->ram, pages, error);
}

Machine *machine_restore(const RestoreOptions *options, GError **error)
{
    const Manifest *saved = options->saved;
    if (!hypervisor_can_restore(options->hypervisor, saved, error) ||
        !chain_verify(saved->memory, error))
        return NULL;
    g_autoptr(Machine) machine = g_new(Machine, 1);
    *machine = (Machine){ .hypervisor = options->hypervisor,
                          .shape = saved->shape,
                          .image = layer_ref(options->image),
                          .disk = disk_ref(options->disk),
                          .memory = chain_ref(saved->memory) };
    machine->ram_file = ram_file_acquire(options->hypervisor->depot->ram, saved->memory,
                                         saved->shape.memory, options->many, error);
    if (!machine->ram_file)
        return NULL;

    QemuOptions qemu = { .hypervisor = options->hypervisor,
                         .shape = saved->shape,
                         .ram_fd = ram_file_fd(machine->ram_file),
                         .frames_fd = options->frames_fd,
                         .image = options->image,
                         .disk = options->disk,
                         .share = options->share };
    machine->qemu = qemu_start(&qemu, error);
    if (!machine->qemu ||
        !guest_ram_locate(machine_pid(machine), qemu.ram_fd, saved->shape.memory, &machine->ram,
                          error) ||
        !write_remaining_memory(machine, error) ||
        !qemu_load_state(machine->qemu, saved->state, error) ||
        !qemu_connect(machine->qemu, deadline_in(ANSWER_TIMEOUT_MS), error))
        return NULL;
    return g_steal_pointer(&machine);
}

void machine_free(Machine *machine)
{
    if (!machine)
        return;
    qemu_free(machine->qemu);
    ram_file_release(machine->ram_file);
    layer_unref(machine->image);
    disk_unref(machine->disk);
    chain_unref(machine->memory);

    g_free(machine);
}

Channel *machine_channel(const Machine *machine)
{
    return machine->qemu->channel;
}

Disk *machine_disk(const Machine *machine)
{
    return machine->disk;
}

const Hypervisor *machine_hypervisor(const Machine *machine)
{
    return machine->hypervisor;
}

pid_t machine_pid(const Machine *machine)
{
    return child_pid(machine->qemu->child);
}

Chain *machine_memory_layers(const Machine *machine)
{
    Chain *layers = chain_with(machine->memory, NULL);
    chain_append(layers, ram_file_chain(machine->ram_file));
    return layers;
}

char *machine_console(const Machine *machine)
{
    g_autofree char *text = child_capture_text(machine->qemu->console_fd);
    g_autoptr(GString) lines = g_string_new(text);
    g_string_replace(lines, "\r\n", "\n", 0);
    return g_utf8_make_valid(lines->str, -1);
}

char *machine_last_words(const Machine *machine)
{
    return qemu_last_words(machine->qemu);
}

void machine_explain(const Machine *machine, GError **error)
{
    qemu_explain(machine->qemu, error);
}

bool machine_pause(Machine *machine, GError **error)
{
    return qmp_run(machine->qemu->qmp, "stop", NULL, error);
}

bool machine_unpause(Machine *machine, GError **error)
{
    return qmp_run(machine->qemu->qmp, "cont", NULL, error);
}

void machine_continue(Machine *machine)
{
    machine_unpause(machine, NULL);
    channel_thaw(machine->qemu->channel);
}

/* Even in a paused machine, QEMU moves the control channel's bytes, which changes both the devices
 * and the memory. So a copy counts only if the devices are the same before and after it. */
static GBytes *copy_while_still(Qemu *qemu, RamCopy *copy, GError **error)
{
    g_autoptr(GBytes) after = qemu_save_state(qemu, error);
    for (int attempt = 0; after && attempt < COPY_ATTEMPTS_MAX; attempt++) {
        g_autoptr(GBytes) before = g_steal_pointer(&after);
        after = ram_copy_take(copy, error) ? qemu_save_state(qemu, error) : NULL;
        if (after && g_bytes_equal(before, after))
            return g_steal_pointer(&after);
    }
    return after ? fail_null(error, "machine.busy", "the paused machine kept changing\nTry again.")
                 : NULL;
}

/* Returns the device state, with the guest still paused. */
static GBytes *pause_and_copy(Machine *machine, RamCopy *copy, bool sync, GError **error)
{
    Qemu *qemu = machine->qemu;
    if ((sync && !channel_sync(qemu->channel, error)) || !machine_pause(machine, error) ||
        !block_graph_freeze(qemu->blocks, qemu->qmp, machine->disk, error))
        return NULL;
    return copy_while_still(qemu, copy, error);
}

static Chain *store_memory(const Machine *machine, const Depot *depot, const RamCopy *copy,
                           GError **error)
{
    /* The copy holds every page that differs from the RAM file, so damage above that is no loss. */
    const Chain *before =
        chain_verify(machine->memory, NULL) ? machine->memory : ram_file_chain(machine->ram_file);
    g_autoptr(PageTable) old = page_table_of_chain(before, machine->shape.memory, error);
    if (!old)
        return NULL;
    g_autoptr(PageTable) changes = ram_copy_changes(copy, old);
    g_autoptr(Layer) layer = page_table_to_layer(changes, depot->layers, error);
    if (!layer)
        return NULL;
    g_autoptr(Chain) chain = chain_with(before, layer);
    return merger_shorten(depot->merger, CHAIN_OF_MEMORY, chain, &machine->shape, error);
}

static Chain *store_disk(const Machine *machine, const Depot *depot, GError **error)
{
    g_autoptr(Chain) chain =
        disk_store_files(depot, machine->disk, block_graph_top_file(machine->qemu->blocks),
                         machine->shape.disk, error);
    if (!chain || !chain_verify(chain, error))
        return NULL;
    return merger_shorten(depot->merger, CHAIN_OF_DISK, chain, &machine->shape, error);
}

typedef struct {
    const Machine *machine;
    const Depot *depot;
    GBytes *state;
    Manifest *manifest;
} Storing;

/* Returns a GError, or NULL. */
static void *store_devices_and_disk(void *data)
{
    const Storing *storing = data;
    Manifest *manifest = storing->manifest;
    GError *error = NULL;
    manifest->state =
        layer_from_bytes(storing->depot->layers, g_bytes_get_data(storing->state, NULL),
                         g_bytes_get_size(storing->state), &error);
    manifest->disk = manifest->state ? store_disk(storing->machine, storing->depot, &error) : NULL;
    return error;
}

static Manifest *store(const Machine *machine, const Depot *depot, GBytes *state,
                       const RamCopy *copy, GError **error)
{
    g_autoptr(Manifest) manifest = manifest_new();
    manifest->shape = machine->shape;
    manifest->host = hypervisor_describe(machine->hypervisor);
    manifest->image = layer_ref(machine->image);

    Storing storing = { machine, depot, state, manifest };
    GThread *helper = g_thread_new("store", store_devices_and_disk, &storing);
    manifest->memory = store_memory(machine, depot, copy, error);
    g_autoptr(GError) problem = g_thread_join(helper);
    if (manifest->memory && problem)
        g_propagate_error(error, g_steal_pointer(&problem));
    return manifest->memory && manifest->disk ? g_steal_pointer(&manifest) : NULL;
}

static void build_on(Machine *machine, const Manifest *manifest)
{
    Qemu *qemu = machine->qemu;
    g_autoptr(Chain) old_memory = machine->memory;
    g_autoptr(Disk) old_disk = machine->disk;
    machine->memory = chain_ref(manifest->memory);
    machine->disk = disk_advanced(old_disk, manifest->disk, block_graph_top_file(qemu->blocks));

    g_autoptr(GError) error = NULL;
    if (!block_graph_shorten(qemu->blocks, qemu->qmp, machine->disk, &error))
        g_message("cannot shorten a running machine's disk: %s", error->message);
}

CaptureCost machine_capture_cost(const Machine *machine)
{
    uint64_t written = guest_ram_written_size(&machine->ram);
    uint64_t top = disk_file_size(machine->disk, block_graph_top_file(machine->qemu->blocks));
    return (CaptureCost){ written, written + MIN(top, machine->shape.disk) };
}

Manifest *machine_capture(Machine *machine, Capture *capture, GError **error)
{
    Qemu *qemu = machine->qemu;
    g_autoptr(RamCopy) copy = ram_copy_prepare(&machine->ram, error);
    if (!copy || !block_graph_prepare(qemu->blocks, qemu->qmp, machine->disk, error))
        return NULL;

    int64_t paused = g_get_monotonic_time();
    if (!channel_freeze(qemu->channel, error))
        return NULL;
    g_autoptr(GBytes) state = pause_and_copy(machine, copy, capture->sync, error);
    if (!state || !capture->stay_paused)
        machine_continue(machine);
    capture->pause_us = g_get_monotonic_time() - paused;
    if (!state)
        return NULL;

    const Depot *depot = machine->hypervisor->depot;
    Manifest *manifest =
        store(machine, capture->encrypt ? depot->encrypting : depot, state, copy, error);
    if (manifest)
        build_on(machine, manifest);
    else if (capture->stay_paused)
        machine_continue(machine);
    return manifest;
}
