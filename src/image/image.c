#include "image/image.h"

#include "crypto/digest.h"
#include "image/oci.h"

#define RECORD_VERSION 1

Image *image_new(const Image *parts)
{
    Image *image = g_atomic_rc_box_new(Image);
    *image = (Image){ .root = layer_ref(parts->root),
                      .files = parts->files ? chain_ref(parts->files) : NULL,
                      .disk_size = parts->disk_size,
                      .settings = json_deep_copy(parts->settings),
                      .signer = g_strdup(parts->signer),
                      .config = layer_ref(parts->config),
                      .layers = parts->layers ? chain_ref(parts->layers) : NULL,
                      .parent = g_strdup(parts->parent) };
    g_autoptr(json_t) record = image->files ? image_to_json(image) : NULL;
    g_autofree char *text = record ? json_canonical(record) : NULL;
    g_autofree char *of_record = text ? digest_hex_of(text, strlen(text)) : NULL;
    image->id = g_strconcat(
        OCI_DIGEST_PREFIX,
        of_record ? of_record : layer_digest(image->config ? image->config : image->root), NULL);
    return image;
}

Image *image_ref(Image *image)
{
    return image ? g_atomic_rc_box_acquire(image) : NULL;
}

static void image_clear(void *data)
{
    Image *image = data;
    g_free(image->id);
    layer_unref(image->root);
    g_clear_pointer(&image->files, chain_unref);
    json_decref(image->settings);
    g_free(image->signer);
    layer_unref(image->config);
    g_clear_pointer(&image->layers, chain_unref);
    g_free(image->parent);
}

void image_unref(Image *image)
{
    if (image)
        g_atomic_rc_box_release_full(image, image_clear);
}

json_t *image_config(const Image *image, GError **error)
{
    if (!image->config) {
        json_t *config = oci_empty_config();
        json_object_set_new(config, "config",
                            image->settings ? json_deep_copy(image->settings)
                                            : json_pack("{s[s]}", "Cmd", "sh"));
        return config;
    }
    g_autoptr(GMappedFile) file = layer_map(image->config, NULL);
    if (!file)
        return fail_null(error, "image.damaged",
                         "the config of image %.19s is missing or altered\nPull or load it again.",
                         image->id);
    return oci_parse("config",
                     reader_of(g_mapped_file_get_contents(file), g_mapped_file_get_length(file)),
                     error);
}

json_t *image_to_json(const Image *image)
{
    const char *root = image->root ? layer_digest(image->root) : NULL;
    if (image->config)
        return json_pack("{si ss so ss* ss*}", "version", RECORD_VERSION, "config",
                         layer_digest(image->config), "layers", chain_to_json(image->layers),
                         "root", root, "parent", image->parent);
    return json_pack("{si ss so sI so* ss*}", "version", RECORD_VERSION, "root", root, "files",
                     chain_to_json(image->files), "disk", (json_int_t)image->disk_size, "settings",
                     json_deep_copy(image->settings), "signer", image->signer);
}

/* These may be more than a disk's chain can hold. */
static Chain *layers_from_json(LayerStore *store, const json_t *digests)
{
    g_autoptr(Chain) layers = chain_new();
    for (size_t i = 0; i < json_array_size(digests); i++) {
        Layer *layer = layer_named(store, json_string_value(json_array_get(digests, i)));
        if (!layer)
            return NULL;
        g_ptr_array_add(layers, layer);
    }
    return json_is_array(digests) ? g_steal_pointer(&layers) : NULL;
}

Image *image_from_json(LayerStore *store, const json_t *record)
{
    g_autoptr(Layer) root = layer_named(store, json_get_string(record, "root"));
    g_autoptr(Layer) config = layer_named(store, json_get_string(record, "config"));
    g_autoptr(Chain) layers = layers_from_json(store, json_object_get(record, "layers"));
    g_autoptr(Chain) files =
        config ? NULL : chain_from_json(store, json_object_get(record, "files"));
    if (json_get_integer(record, "version", 0) != RECORD_VERSION ||
        (config ? !layers : !root || !files))
        return NULL;
    return image_new(&(Image){ .root = root,
                               .files = files,
                               .disk_size = (uint64_t)json_get_integer(record, "disk", 0),
                               .settings = json_object_get(record, "settings"),
                               .signer = (char *)json_get_string(record, "signer"),
                               .config = config,
                               .layers = layers,
                               .parent = (char *)json_get_string(record, "parent") });
}

void image_list_layers(const Image *image, Chain *all)
{
    if (image->root)
        g_ptr_array_add(all, layer_ref(image->root));
    if (image->config)
        g_ptr_array_add(all, layer_ref(image->config));
    if (image->files || image->layers)
        chain_append(all, image->files ? image->files : image->layers);
}
