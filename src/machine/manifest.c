#include "machine/manifest.h"

#include "base/text.h"

#define FORMAT_VERSION 1
#define MIB ((uint64_t)1 << 20)
#define HOST_TEXT_MAX 200

static bool read_size(const json_t *object, const char *key, uint64_t min, uint64_t max,
                      uint64_t *size, GError **error)
{
    int64_t value = json_get_integer(object, key, (int64_t)*size);
    if (value < (int64_t)min || value > (int64_t)max) {
        g_autofree char *given = text_format_size((uint64_t)MAX(value, 0));
        g_autofree char *least = text_format_size(min), *most = text_format_size(max);
        return fail(error, "size.invalid",
                    "a sandbox cannot have %s of %s\nGive --%s a size from %s to %s, such as 2g.",
                    given, key, key, least, most);
    }
    *size = ((uint64_t)value + MIB - 1) / MIB * MIB;
    return true;
}

bool shape_read(const json_t *object, Shape *shape, GError **error)
{
    int64_t cpus = json_get_integer(object, "cpus", shape->cpus);
    if (cpus < 1 || cpus > SHAPE_MAX_CPUS)
        return fail(error, "size.invalid",
                    "a sandbox cannot have %" G_GINT64_FORMAT " CPUs\nGive --cpus from 1 to %d.",
                    cpus, SHAPE_MAX_CPUS);
    shape->cpus = (int)cpus;
    return read_size(object, "memory", SHAPE_MIN_MEMORY, SHAPE_MAX_MEMORY, &shape->memory, error) &&
           read_size(object, "disk", SHAPE_MIN_DISK, SHAPE_MAX_DISK, &shape->disk, error);
}

json_t *shape_to_json(const Shape *shape)
{
    return json_pack("{si sI sI}", "cpus", shape->cpus, "memory", (json_int_t)shape->memory, "disk",
                     (json_int_t)shape->disk);
}

Manifest *manifest_new(void)
{
    return g_atomic_rc_box_new0(Manifest);
}

Manifest *manifest_ref(Manifest *manifest)
{
    return manifest ? g_atomic_rc_box_acquire(manifest) : NULL;
}

static void manifest_clear(void *data)
{
    Manifest *manifest = data;
    json_decref(manifest->host);
    layer_unref(manifest->image);
    layer_unref(manifest->state);
    g_clear_pointer(&manifest->memory, chain_unref);
    g_clear_pointer(&manifest->disk, chain_unref);
}

void manifest_unref(Manifest *manifest)
{
    if (manifest)
        g_atomic_rc_box_release_full(manifest, manifest_clear);
}

json_t *manifest_to_json(const Manifest *manifest)
{
    return json_pack("{si so so ss* ss so so}", "version", FORMAT_VERSION, "shape",
                     shape_to_json(&manifest->shape), "host", json_deep_copy(manifest->host),
                     "image", manifest->image ? layer_digest(manifest->image) : NULL, "state",
                     layer_digest(manifest->state), "memory", chain_to_json(manifest->memory),
                     "disk", chain_to_json(manifest->disk));
}

static json_t *read_host(const json_t *object)
{
    static const char *const keys[] = { "qemu", "accelerator", "cpu", "devices" };
    g_autoptr(json_t) host = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const char *value = json_get_string(object, keys[i]);
        if (!value || strlen(value) > HOST_TEXT_MAX)
            return NULL;
        json_object_set_new(host, keys[i], json_string(value));
    }
    return g_steal_pointer(&host);
}

Manifest *manifest_from_json(LayerStore *store, const json_t *object, GError **error)
{
    if (json_get_integer(object, "version", 0) > FORMAT_VERSION)
        return fail_null(error, "snapshot.incompatible",
                         "a newer kosa8 saved this machine\nUpgrade kosa8.");
    g_autoptr(Manifest) manifest = manifest_new();
    manifest->host = read_host(json_object_get(object, "host"));
    manifest->image = layer_named(store, json_get_string(object, "image"));
    manifest->state = layer_named(store, json_get_string(object, "state"));
    manifest->memory = chain_from_json(store, json_object_get(object, "memory"));
    manifest->disk = chain_from_json(store, json_object_get(object, "disk"));
    if (json_get_integer(object, "version", 0) != FORMAT_VERSION ||
        !shape_read(json_object_get(object, "shape"), &manifest->shape, NULL) || !manifest->host ||
        !manifest->state || !manifest->memory || !manifest->disk ||
        (json_object_get(object, "image") && !manifest->image))
        return fail_null(error, "snapshot.damaged",
                         "the manifest of a saved machine is not valid\nUse another snapshot.");
    return g_steal_pointer(&manifest);
}

Chain *manifest_layers(const Manifest *manifest)
{
    g_autoptr(Chain) all = chain_with(manifest->memory, manifest->state);
    chain_append(all, manifest->disk);
    if (manifest->image)
        g_ptr_array_add(all, layer_ref(manifest->image));

    Chain *distinct = chain_new();
    for (unsigned i = 0; i < all->len; i++)
        if (!g_ptr_array_find(distinct, chain_layer(all, i), NULL))
            g_ptr_array_add(distinct, layer_ref(chain_layer(all, i)));
    return distinct;
}

bool manifest_verify(const Manifest *manifest, GError **error)
{
    g_autoptr(Chain) layers = manifest_layers(manifest);
    return chain_verify(layers, error);
}
