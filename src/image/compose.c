#include "image/compose.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "image/oci.h"
#include "image/squash.h"

static json_t *diff_ids_of(const json_t *config)
{
    return json_object_get(json_object_get(config, "rootfs"), "diff_ids");
}

/* Another image with these very layers has been flattened already. Borrowed from `stored`. */
static Layer *find_root(const GPtrArray *stored, const Image *image, const json_t *diff_ids)
{
    for (unsigned i = 0; i < stored->len; i++) {
        const Image *other = g_ptr_array_index(stored, i);
        if (!other->layers || !other->root || other->layers->len != image->layers->len ||
            !chain_starts_with(other->layers, image->layers))
            continue;
        g_autoptr(json_t) config = image_config(other, NULL);
        if (json_equal(diff_ids_of(config), diff_ids) && layer_verify(other->root, NULL))
            return other->root;
    }
    return NULL;
}

static Image *flatten(Images *images, const Work *work, const Image *image, GError **error)
{
    g_autoptr(json_t) config = image_config(image, error);
    if (!config || !oci_check_config(config, image->layers->len, error))
        return NULL;
    g_autoptr(GPtrArray) stored = images_stored(images);
    g_autoptr(Layer) root = layer_ref(find_root(stored, image, diff_ids_of(config)));
    g_autoptr(json_t) found = NULL;
    if (!root && !(root = squash_layers(work, image->layers, &found, error)))
        return NULL;
    if (found && image->layers->len && !json_equal(found, diff_ids_of(config)))
        return fail_null(error, "image.damaged",
                         "a layer does not match its digest in the image's config\nBuild or save "
                         "the image again.");
    Image parts = *image;
    parts.root = root;
    return image_new(&parts);
}

Image *compose_from_parts(Images *images, const Work *work, Layer *config, Chain *layers,
                          GError **error)
{
    g_autoptr(Image) image = image_new(&(Image){ .config = config, .layers = layers });
    return flatten(images, work, image, error);
}

Image *compose_with_root(Images *images, const Work *work, Image *image, GError **error)
{
    if (!image->config || (image->root && layer_verify(image->root, NULL)))
        return image_ref(image);
    g_autoptr(Image) whole = flatten(images, work, image, error);
    g_autoptr(Image) kept = images_find(images, image->id, NULL);
    return whole && (!kept || images_put(images, whole, NULL, error)) ? g_steal_pointer(&whole)
                                                                      : NULL;
}

static Image *with_config(const Work *work, const json_t *config, Image parts, GError **error)
{
    g_autofree char *text = json_canonical(config);
    if (!oci_check_config(config, parts.layers->len, error))
        return NULL;
    if (strlen(text) > OCI_DOCUMENT_MAX)
        return fail_null(error, "image.too_large", "the image's config would exceed 4 MiB");
    g_autoptr(Layer) blob = layer_from_bytes(work->layers, text, strlen(text), error);
    parts.config = blob;
    return blob ? image_new(&parts) : NULL;
}

/* The one layer of a kept image that flattens to `root`. */
static Layer *find_layer(Images *images, const Layer *root, char **ret_diff_id)
{
    g_autoptr(GPtrArray) stored = images_stored(images);
    for (unsigned i = 0; i < stored->len; i++) {
        const Image *other = g_ptr_array_index(stored, i);
        if (other->root != root || !other->layers || other->layers->len != 1)
            continue;
        g_autoptr(json_t) config = image_config(other, NULL);
        *ret_diff_id = g_strdup(json_string_value(json_array_get(diff_ids_of(config), 0)));
        if (*ret_diff_id)
            return layer_ref(chain_layer(other->layers, 0));
    }
    return NULL;
}

Image *compose_from_root(Images *images, const Work *work, Layer *root, const json_t *settings,
                         GError **error)
{
    g_autofree char *diff_id = NULL;
    g_autoptr(Layer) layer = find_layer(images, root, &diff_id);
    if (!layer && !(layer = squash_to_layer(work, root, &diff_id, error)))
        return NULL;
    g_autoptr(Chain) layers = chain_new();
    g_ptr_array_add(layers, layer_ref(layer));
    g_autoptr(json_t) config = image_config(&(Image){ .settings = (json_t *)settings }, NULL);
    json_array_append_new(diff_ids_of(config), json_string(diff_id));
    json_array_append_new(json_object_get(config, "history"),
                          json_pack("{ss}", "comment", "the files of a kosa8 image"));
    return with_config(work, config, (Image){ .root = root, .layers = layers }, error);
}

Image *compose_as_oci(Images *images, const Work *work, Image *image, GError **error)
{
    if (image->files)
        return fail_null(
            error, "image.incompatible",
            "a kit's image has no OCI layers\nCreate a sandbox from it, and run `kosa8 "
            "image commit`.");
    return image->config ? image_ref(image)
                         : compose_from_root(images, work, image->root, NULL, error);
}

static void add_history(json_t *config, const json_t *step, bool has_layer)
{
    g_autofree char *now = text_format_time(g_get_real_time());
    const char *author = json_get_string(step, "author");
    json_object_set_new(config, "created", json_string(now));
    if (author)
        json_object_set_new(config, "author", json_string(author));
    /* Tools pair the entries with the layers, so a config that came with none gets one for each. */
    if (json_array_size(json_object_get(config, "history")) == 0) {
        json_object_set_new(config, "history", json_array());
        for (size_t i = has_layer; i < json_array_size(diff_ids_of(config)); i++)
            json_array_append_new(json_object_get(config, "history"), json_object());
    }
    json_array_append_new(json_object_get(config, "history"),
                          json_pack("{ss ss* ss* ss* so*}", "created", now, "created_by",
                                    json_get_string(step, "created_by"), "comment",
                                    json_get_string(step, "comment"), "author", author,
                                    "empty_layer", has_layer ? NULL : json_true()));
}

Image *compose_step(const Work *work, const Image *parent, Layer *layer, const json_t *step,
                    GError **error)
{
    g_autoptr(json_t) config = image_config(parent, error);
    const json_t *settings = json_object_get(step, "config");
    if (!config || !oci_check_settings(settings, error))
        return NULL;
    if (json_is_object(settings))
        json_object_set_new(config, "config", json_deep_copy(settings));
    g_autoptr(Chain) layers = chain_with(parent->layers, layer);
    json_t *diff_ids = NULL;
    g_autoptr(Layer) root =
        layer ? squash_layers(work, layers, &diff_ids, error) : layer_ref(parent->root);
    if (layer && !root)
        return NULL;
    if (layer)
        json_object_set_new(config, "rootfs",
                            json_pack("{ss so}", "type", "layers", "diff_ids", diff_ids));
    add_history(config, step, layer != NULL);
    return with_config(work, config,
                       (Image){ .root = root, .layers = layers, .parent = parent->id }, error);
}

json_t *compose_manifest(const Image *image, GError **error)
{
    g_autoptr(json_t) layers = json_array();
    for (unsigned i = 0; i < image->layers->len; i++) {
        Layer *layer = chain_layer(image->layers, i);
        auto_fd fd = layer_open(layer, error);
        if (fd < 0)
            return NULL;
        uint8_t start[4];
        ssize_t size = pread(fd, start, sizeof start, 0);
        json_array_append_new(layers,
                              oci_descriptor(oci_layer_type(reader_of(start, (size_t)MAX(size, 0))),
                                             layer_digest(layer), layer_size(layer)));
    }
    return json_pack(
        "{si ss so sO}", "schemaVersion", 2, "mediaType", OCI_TYPE_MANIFEST, "config",
        oci_descriptor(OCI_TYPE_CONFIG, layer_digest(image->config), layer_size(image->config)),
        "layers", layers);
}
