#include "image/image.h"

#include <sys/stat.h>

#include "base/lock.h"
#include "base/paths.h"
#include "crypto/digest.h"

#define KIND "image"
#define RECORD_VERSION 1
#define IMAGE_NAME_MAX 200

static const char *const built_in[] = { "base", "busybox", NULL };

struct Images {
    Depot *depot;
    GMutex lock; /* guards `by_name` */
    GMutex import_lock;
    GTree *by_name;
};

/* Takes `root` and `files`. */
static Image *image_new(Layer *root, Chain *files, uint64_t disk_size)
{
    Image *image = g_atomic_rc_box_new(Image);
    *image = (Image){ root, files, disk_size };
    return image;
}

static void image_clear(void *data)
{
    Image *image = data;
    layer_unref(image->root);
    g_clear_pointer(&image->files, chain_unref);
}

void image_unref(Image *image)
{
    if (image)
        g_atomic_rc_box_release_full(image, image_clear);
}

static json_t *image_to_json(const Image *image)
{
    return json_pack("{si ss so sI}", "version", RECORD_VERSION, "root", layer_digest(image->root),
                     "files", chain_to_json(image->files), "disk", (json_int_t)image->disk_size);
}

static int compare_names(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

Images *images_open(Depot *depot, GError **error)
{
    g_autoptr(json_t) records = store_list(depot->store, KIND, error);
    if (!records)
        return NULL;
    g_autoptr(GTree) by_name =
        g_tree_new_full(compare_names, NULL, g_free, (GDestroyNotify)image_unref);
    const char *name;
    json_t *record;
    json_object_foreach (records, name, record) {
        Image *image = image_new(layer_named(depot->layers, json_get_string(record, "root")),
                                 chain_from_json(depot->layers, json_object_get(record, "files")),
                                 (uint64_t)json_get_integer(record, "disk", 0));
        g_tree_insert(by_name, g_strdup(name), image);
        if (json_get_integer(record, "version", 0) != RECORD_VERSION || !image->root ||
            !image->files)
            return fail_null(error, "store.incompatible",
                             "cannot read the record of image %s\nUpgrade kosa8.", name);
    }
    Images *images = g_new0(Images, 1);
    images->depot = depot;
    images->by_name = g_steal_pointer(&by_name);
    return images;
}

static char *built_in_path(const char *name)
{
    g_autofree char *relative = g_strdup_printf("images/%s.squashfs", name);
    return paths_asset(relative);
}

static bool fail_unknown(const char *name, GError **error)
{
    return fail(error, "image.not_found",
                "there is no image named '%.200s'\nRun `kosa8 image ls` to see the images.", name);
}

Image *images_find(Images *images, const char *name, GError **error)
{
    if (g_strv_contains(built_in, name)) {
        LOCK_SCOPE(&images->import_lock);
        g_autofree char *path = built_in_path(name);
        Layer *root = depot_asset_layer(images->depot, path, error);
        return root ? image_new(root, NULL, 0) : NULL;
    }
    LOCK_SCOPE(&images->lock);
    Image *image = g_tree_lookup(images->by_name, name);
    return image || fail_unknown(name, error) ? g_atomic_rc_box_acquire(image) : NULL;
}

static json_t *describe(const char *name, const char *digest, uint64_t size)
{
    return json_pack("{ss so sI sb}", "name", name, "digest", json_sprintf("sha256:%s", digest),
                     "size", (json_int_t)size, "built_in", g_strv_contains(built_in, name));
}

json_t *images_describe(Images *images)
{
    json_t *list = json_array();
    for (const char *const *name = built_in; *name; name++) {
        g_autofree char *path = built_in_path(*name);
        g_autofree char *digest = depot_asset_digest(images->depot, path, NULL);
        struct stat status;
        if (digest && stat(path, &status) == 0)
            json_array_append_new(list, describe(*name, digest, (uint64_t)status.st_size));
    }
    LOCK_SCOPE(&images->lock);
    for (GTreeNode *node = g_tree_node_first(images->by_name); node;
         node = g_tree_node_next(node)) {
        const Image *image = g_tree_node_value(node);
        g_autoptr(json_t) record = image_to_json(image);
        g_autofree char *text = json_canonical(record);
        g_autofree char *digest = digest_hex_of(text, strlen(text));
        json_array_append_new(list, describe(g_tree_node_key(node), digest,
                                             layer_size(image->root) + chain_size(image->files)));
    }
    return list;
}

Chain *images_layers(Images *images)
{
    LOCK_SCOPE(&images->lock);
    Chain *layers = chain_new();
    for (GTreeNode *node = g_tree_node_first(images->by_name); node;
         node = g_tree_node_next(node)) {
        const Image *image = g_tree_node_value(node);
        g_ptr_array_add(layers, layer_ref(image->root));
        chain_append(layers, image->files);
    }
    return layers;
}

static bool check_not_built_in(const char *name, GError **error)
{
    return !g_strv_contains(built_in, name) ||
           fail(error, "image.denied", "%s is a built-in image\nName another image.", name);
}

bool images_check_new_name(const char *name, GError **error)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-/:");
    if (!g_ascii_isalnum(name[0]) || name[length] || length > IMAGE_NAME_MAX)
        return fail(error, "name.invalid",
                    "'%.200s' is not a valid image name\nUse up to %d letters, digits and _.-/: "
                    "starting with a letter or digit.",
                    name, IMAGE_NAME_MAX);
    return check_not_built_in(name, error);
}

bool images_add(Images *images, const char *name, const Image *image, GError **error)
{
    g_autoptr(json_t) record = image_to_json(image);
    LOCK_SCOPE(&images->lock);
    if (!images_check_new_name(name, error) ||
        !store_put(images->depot->store, KIND, name, record, error))
        return false;
    g_tree_insert(images->by_name, g_strdup(name),
                  image_new(layer_ref(image->root), chain_ref(image->files), image->disk_size));
    return true;
}

bool images_remove(Images *images, const char *name, GError **error)
{
    LOCK_SCOPE(&images->lock);
    return check_not_built_in(name, error) &&
           (g_tree_lookup(images->by_name, name) || fail_unknown(name, error)) &&
           store_put(images->depot->store, KIND, name, NULL, error) &&
           g_tree_remove(images->by_name, name);
}
