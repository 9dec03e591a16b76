#include "machine/template.h"

#include <sys/socket.h>

#include "base/lock.h"
#include "crypto/digest.h"
#include "machine/boot.h"
#include "machine/disk_tools.h"
#include "machine/machine.h"

#define KIND "template"

struct Templates {
    Depot *depot;
    GMutex lock;          /* guards `by_key` */
    GRecMutex build_lock; /* so that callers who miss together boot once */
    GHashTable *by_key;   /* a key is the boot's fingerprint, then a digest of the request */
};

Templates *templates_open(Depot *depot, GError **error)
{
    g_autoptr(json_t) records = store_list(depot->store, KIND, error);
    if (!records)
        return NULL;
    Templates *templates = g_new0(Templates, 1);
    templates->depot = depot;
    templates->by_key =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)manifest_unref);
    const char *key;
    json_t *record;
    json_object_foreach (records, key, record) {
        Manifest *manifest = manifest_from_json(depot->layers, record, NULL);
        if (manifest)
            g_hash_table_insert(templates->by_key, g_strdup(key), manifest);
    }
    return templates;
}

static char *key_of(const Hypervisor *hypervisor, const TemplateRequest *request, GError **error)
{
    g_autofree char *fingerprint = boot_fingerprint(hypervisor, error);
    if (!fingerprint)
        return NULL;
    g_autoptr(json_t) wanted = json_pack("[o s? o?]", shape_to_json(&request->shape),
                                         request->image ? layer_digest(request->image) : NULL,
                                         request->files ? chain_to_json(request->files) : NULL);
    g_autofree char *text = json_canonical(wanted);
    g_autofree char *digest = digest_hex_of(text, strlen(text));
    return g_strconcat(fingerprint, digest, NULL);
}

/* A damaged template counts as missing, since it can be made again. */
static Manifest *find(Templates *templates, const char *key)
{
    g_mutex_lock(&templates->lock);
    g_autoptr(Manifest) manifest = manifest_ref(g_hash_table_lookup(templates->by_key, key));
    g_mutex_unlock(&templates->lock);
    return manifest && manifest_verify(manifest, NULL) ? g_steal_pointer(&manifest) : NULL;
}

/* Takes `changes`, which maps each key to its record, or to null to forget it. Needs the lock. */
static bool apply_changes(Templates *templates, json_t *changes, GError **error)
{
    g_autoptr(json_t) owned = changes;
    if (!store_put_all(templates->depot->store, KIND, owned, error))
        return false;
    const char *key;
    json_t *record;
    json_object_foreach (owned, key, record)
        if (json_is_null(record))
            g_hash_table_remove(templates->by_key, key);
    return true;
}

/* Also forgets those of another kernel, QEMU or kosa8, which nothing will ask for again. */
static bool remember(Templates *templates, const char *key, Manifest *manifest, GError **error)
{
    LOCK_SCOPE(&templates->lock);
    json_t *changes = json_pack("{so}", key, manifest_to_json(manifest));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, templates->by_key);
    for (void *other; g_hash_table_iter_next(&iterator, &other, NULL);)
        if (strncmp(other, key, DIGEST_HEX_LENGTH) != 0)
            json_object_set_new(changes, other, json_null());
    if (!apply_changes(templates, changes, error))
        return false;
    g_hash_table_insert(templates->by_key, g_strdup(key), manifest_ref(manifest));
    return true;
}

static Manifest *mount_and_save(const RestoreOptions *options, GError **error)
{
    g_autoptr(Machine) machine = machine_restore(options, error);
    if (!machine || !channel_mount(machine_channel(machine), error))
        return NULL;
    channel_warm_up(machine_channel(machine));
    return machine_capture(machine, &(Capture){ .sync = true, .stay_paused = true }, error);
}

static Manifest *build_mounted(Templates *templates, const Hypervisor *hypervisor,
                               const TemplateRequest *request, GError **error)
{
    g_autoptr(Chain) files = request->files ? chain_with(request->files, NULL) : chain_new();
    if (!request->files) {
        Layer *empty = disk_tools_format(templates->depot->layers, request->shape.disk, error);
        if (!empty)
            return NULL;
        g_ptr_array_add(files, empty);
    }
    g_autoptr(Manifest) booted =
        request->fresh ? boot_and_save(hypervisor, &request->shape, error)
                       : templates_booted(templates, hypervisor, &request->shape, error);
    if (!booted)
        return NULL;
    int frames[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, frames) < 0)
        return fail_errno_null(error, "cannot prepare a machine");

    g_autoptr(Disk) disk = disk_new(templates->depot, files);
    RestoreOptions options = { hypervisor, booted, request->image, disk, frames[1] };
    Manifest *mounted = mount_and_save(&options, error);
    disk_remove(disk);
    fd_close(&frames[0]);
    fd_close(&frames[1]);
    return mounted;
}

static Manifest *obtain(Templates *templates, const Hypervisor *hypervisor,
                        const TemplateRequest *request, GError **error)
{
    g_autofree char *key = key_of(hypervisor, request, error);
    if (!key)
        return NULL;
    g_autoptr(Manifest) manifest = find(templates, key);
    if (manifest)
        return g_steal_pointer(&manifest);

    G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker =
        g_rec_mutex_locker_new(&templates->build_lock);
    manifest = find(templates, key);
    if (manifest)
        return g_steal_pointer(&manifest);
    manifest = request->image ? build_mounted(templates, hypervisor, request, error)
                              : boot_and_save(hypervisor, &request->shape, error);
    return manifest && remember(templates, key, manifest, error) ? g_steal_pointer(&manifest)
                                                                 : NULL;
}

Manifest *templates_booted(Templates *templates, const Hypervisor *hypervisor, const Shape *shape,
                           GError **error)
{
    return obtain(templates, hypervisor, &(TemplateRequest){ .shape = *shape }, error);
}

Manifest *templates_mounted(Templates *templates, const Hypervisor *hypervisor,
                            const TemplateRequest *request, GError **error)
{
    return request->fresh ? build_mounted(templates, hypervisor, request, error)
                          : obtain(templates, hypervisor, request, error);
}

bool templates_keep(Templates *templates, TemplateTest *wanted, void *context, GError **error)
{
    LOCK_SCOPE(&templates->lock);
    json_t *changes = json_object();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, templates->by_key);
    for (void *key, *manifest; g_hash_table_iter_next(&iterator, &key, &manifest);)
        if (!wanted(manifest, context))
            json_object_set_new(changes, key, json_null());
    return apply_changes(templates, changes, error);
}

GPtrArray *templates_list(Templates *templates)
{
    LOCK_SCOPE(&templates->lock);
    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)manifest_unref);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, templates->by_key);
    for (void *manifest; g_hash_table_iter_next(&iterator, NULL, &manifest);)
        g_ptr_array_add(all, manifest_ref(manifest));
    return all;
}
