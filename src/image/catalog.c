#include "image/catalog.h"

#include <sys/stat.h>

#include "base/lock.h"
#include "base/paths.h"
#include "base/text.h"
#include "image/oci.h"
#include "image/reference.h"

#define KIT_KIND "image"
#define OCI_KIND "oci-image"
#define KIT_NAME_MAX 200
#define ID_PREFIX_MIN 4

static const char *const built_in[] = { "base", "busybox", NULL };

struct Images {
    Depot *depot;
    GMutex import_lock;
    GMutex lock;    /* guards all below */
    GTree *of_kits; /* by name */
    GTree *by_id;   /* OCI images */
    json_t *names;  /* each OCI image's name, with its ID */
};

static int compare_names(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

static bool load(Images *images, const char *kind, GTree **ret, GError **error)
{
    *ret = g_tree_new_full(compare_names, NULL, g_free, (GDestroyNotify)image_unref);
    g_autoptr(json_t) records = store_list(images->depot->store, kind, error);
    const char *key;
    json_t *record;
    json_object_foreach (records, key, record) {
        Image *image = image_from_json(images->depot->layers, record);
        if (!image)
            return fail(error, "store.incompatible",
                        "cannot read the record of image %s\nUpgrade kosa8.", key);
        g_tree_insert(*ret, g_strdup(key), image);
        g_auto(GStrv) names = json_get_strings(record, "names");
        for (char **name = names; *name; name++)
            json_object_set_new(images->names, *name, json_string(image->id));
    }
    return records != NULL;
}

Images *images_open(Depot *depot, GError **error)
{
    static Images images;
    images.depot = depot;
    images.names = json_object();
    return load(&images, KIT_KIND, &images.of_kits, error) &&
                   load(&images, OCI_KIND, &images.by_id, error)
               ? &images
               : NULL;
}

static char *built_in_path(const char *name)
{
    g_autofree char *relative = g_strdup_printf("images/%s.squashfs", name);
    return paths_asset(relative);
}

/* The name of the built-in image whose digest starts so, or NULL. */
static const char *built_in_with(Images *images, const char *hex)
{
    for (const char *const *name = built_in; *name; name++) {
        g_autofree char *path = built_in_path(*name);
        g_autofree char *digest = depot_asset_digest(images->depot, path, NULL);
        if (digest && g_str_has_prefix(digest, hex))
            return *name;
    }
    return NULL;
}

static Image *open_built_in(Images *images, const char *name, GError **error)
{
    LOCK_SCOPE(&images->import_lock);
    g_autofree char *path = built_in_path(name);
    g_autoptr(Layer) root = depot_asset_layer(images->depot, path, error);
    return root ? image_new(&(Image){ .root = root }) : NULL;
}

static Image *open_empty(Images *images, GError **error)
{
    g_autoptr(json_t) config = oci_empty_config();
    g_autofree char *text = json_canonical(config);
    g_autoptr(Layer) blob = layer_from_bytes(images->depot->layers, text, strlen(text), error);
    g_autoptr(Chain) layers = chain_new();
    return blob ? image_new(&(Image){ .config = blob, .layers = layers }) : NULL;
}

/* What a name stands for. All is borrowed, and lasts while the lock is held. */
typedef struct {
    Image *image;
    const char *built_in;
    const char *kit_name;
    const char *oci_name; /* NULL if the image was named by its ID */
} Match;

static unsigned match_id(GTree *tree, const char *hex, Match *match)
{
    unsigned count = 0;
    for (GTreeNode *node = g_tree_node_first(tree); node; node = g_tree_node_next(node)) {
        Image *image = g_tree_node_value(node);
        if (!g_str_has_prefix(oci_digest_hex(image->id), hex))
            continue;
        *match = (Match){ image, .kit_name = image->files ? g_tree_node_key(node) : NULL };
        count++;
    }
    return count;
}

/* An archive chooses its own tags, so none may stand in for an ID or for what a kit builds. */
static bool names_content(const char *name)
{
    return g_regex_match_simple("^(sha256:|[0-9a-f]{12,64}$|kit-.*-[0-9a-f]{24}$)", name, 0, 0);
}

static bool match_name(Images *images, const char *name, Match *ret)
{
    GTreeNode *kit = g_tree_lookup_node(images->of_kits, name);
    g_autoptr(Reference) reference = names_content(name) ? NULL : reference_parse(name, NULL);
    g_autofree char *usual = reference ? reference_name(reference) : g_strdup("");
    void *entry = json_object_iter_at(images->names, usual);
    *ret = (Match){ 0 };
    for (const char *const *own = built_in; *own; own++) {
        g_autofree char *latest = g_strconcat(*own, ":latest", NULL);
        if (g_str_equal(name, *own) || (!entry && g_str_equal(usual, latest)))
            ret->built_in = *own;
    }
    if (kit)
        *ret = (Match){ g_tree_node_value(kit), .kit_name = g_tree_node_key(kit) };
    else if (entry && !ret->built_in)
        *ret =
            (Match){ g_tree_lookup(images->by_id, json_string_value(json_object_iter_value(entry))),
                     .oci_name = json_object_iter_key(entry) };
    return ret->image || ret->built_in;
}

static bool match(Images *images, const char *name, Match *ret, GError **error)
{
    if (match_name(images, name, ret))
        return true;
    const char *hex = g_str_has_prefix(name, OCI_DIGEST_PREFIX) ? strchr(name, ':') + 1 : name;
    unsigned count = 0;
    if (strlen(hex) >= ID_PREFIX_MIN) {
        count = match_id(images->of_kits, hex, ret) + match_id(images->by_id, hex, ret);
        ret->built_in = built_in_with(images, hex);
        count += ret->built_in != NULL;
    }
    if (count > 1)
        return fail(error, "image.conflict", "several images' IDs start with %s\nGive more of it.",
                    hex);
    return count == 1 ||
           fail(error, "image.not_found",
                "there is no image named '%.200s'\nRun `kosa8 image ls` to see the images, or "
                "`kosa8 image pull` to fetch one.",
                name);
}

Image *images_find(Images *images, const char *name, GError **error)
{
    if (g_str_equal(name, IMAGE_EMPTY))
        return open_empty(images, error);
    Match found;
    g_mutex_lock(&images->lock);
    bool known = match(images, name, &found, error);
    Image *image = known ? image_ref(found.image) : NULL;
    g_mutex_unlock(&images->lock);
    return known && !image ? open_built_in(images, found.built_in, error) : image;
}

GPtrArray *images_stored(Images *images)
{
    LOCK_SCOPE(&images->lock);
    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)image_unref);
    GTree *const trees[] = { images->of_kits, images->by_id };
    for (size_t i = 0; i < G_N_ELEMENTS(trees); i++)
        for (GTreeNode *node = g_tree_node_first(trees[i]); node; node = g_tree_node_next(node))
            g_ptr_array_add(all, image_ref(g_tree_node_value(node)));
    return all;
}

Chain *images_layers(Images *images)
{
    g_autoptr(GPtrArray) all = images_stored(images);
    Chain *layers = chain_new();
    for (unsigned i = 0; i < all->len; i++)
        image_list_layers(g_ptr_array_index(all, i), layers);
    return layers;
}

bool images_use_root(Images *images, const Layer *root)
{
    g_autoptr(GPtrArray) all = images_stored(images);
    for (unsigned i = 0; i < all->len; i++)
        if (((const Image *)g_ptr_array_index(all, i))->root == root)
            return true;
    return built_in_with(images, layer_digest(root)) != NULL;
}

typedef enum {
    NAMES_TAGS = 1,
    NAMES_DIGESTS = 2,
    NAMES_ALL = 3,
} NameKinds;

static json_t *names_of(const json_t *names, const char *id, NameKinds kinds)
{
    json_t *list = json_array(), *value;
    const char *name;
    json_object_foreach ((json_t *)names, name, value)
        if (g_str_equal(json_string_value(value), id) &&
            (kinds & (strchr(name, '@') ? NAMES_DIGESTS : NAMES_TAGS)))
            json_array_append_new(list, json_string(name));
    return list;
}

static json_t *built_in_row(Images *images, const char *name)
{
    g_autofree char *path = built_in_path(name);
    g_autofree char *digest = depot_asset_digest(images->depot, path, NULL);
    struct stat status;
    if (!digest || stat(path, &status) < 0)
        return NULL;
    g_autofree char *created = text_format_time(status.st_mtime * G_USEC_PER_SEC);
    return json_pack("{s[s] ss+ sI sb ss sn s{} s[]}", "names", name, "digest", OCI_DIGEST_PREFIX,
                     digest, "size", (json_int_t)status.st_size, "built_in", true, "created",
                     created, "parent", "labels", "repo_digests");
}

static json_t *stored_row(Images *images, const Image *image, const json_t *config)
{
    LOCK_SCOPE(&images->lock);
    json_t *names = names_of(images->names, image->id, NAMES_TAGS);
    for (GTreeNode *node = g_tree_node_first(images->of_kits); node; node = g_tree_node_next(node))
        if (g_tree_node_value(node) == image)
            json_array_append_new(names, json_string(g_tree_node_key(node)));
    const json_t *labels = json_object_get(json_object_get(config, "config"), "Labels");
    uint64_t size = image->files    ? layer_size(image->root) + chain_size(image->files)
                    : image->layers ? chain_size(image->layers)
                                    : 0;
    return json_pack("{so ss sI sb ss? ss? so so}", "names", names, "digest", image->id, "size",
                     (json_int_t)size, "built_in", false, "created",
                     json_get_string(config, "created"), "parent", image->parent, "labels",
                     json_is_object(labels) ? json_deep_copy(labels) : json_object(),
                     "repo_digests", names_of(images->names, image->id, NAMES_DIGESTS));
}

/* Takes `row`, which may be NULL. */
static void add_rows(json_t *list, json_t *row)
{
    g_autoptr(json_t) owned = row;
    g_auto(GStrv) names = json_get_strings(owned, "names");
    json_object_del(owned, "names");
    for (size_t i = 0; owned && (i == 0 || i < g_strv_length(names)); i++) {
        json_t *copy = json_copy(owned);
        json_object_set_new(copy, "name", names[i] ? json_string(names[i]) : json_null());
        json_array_append_new(list, copy);
    }
}

json_t *images_describe(Images *images)
{
    json_t *list = json_array();
    for (const char *const *name = built_in; *name; name++)
        add_rows(list, built_in_row(images, *name));
    g_autoptr(GPtrArray) stored = images_stored(images);
    for (unsigned i = 0; i < stored->len; i++) {
        g_autoptr(json_t) config = image_config(g_ptr_array_index(stored, i), NULL);
        add_rows(list, stored_row(images, g_ptr_array_index(stored, i), config));
    }
    return list;
}

json_t *images_inspect(Images *images, const Image *image, GError **error)
{
    g_autoptr(json_t) config = image_config(image, error);
    if (!config)
        return NULL;
    const char *name = built_in_with(images, oci_digest_hex(image->id));
    json_t *row = name ? built_in_row(images, name) : stored_row(images, image, config);
    json_t *layers = json_array();
    for (unsigned i = 0; image->layers && i < image->layers->len; i++) {
        const Layer *layer = chain_layer(image->layers, i);
        json_array_append_new(layers, json_pack("{ss+ sI}", "digest", OCI_DIGEST_PREFIX,
                                                layer_digest(layer), "size",
                                                (json_int_t)layer_size(layer)));
    }
    json_object_set_new(row, "layers", layers);
    json_object_set(row, "config", config);
    return row;
}

/* A change to the OCI images, made on copies and stored at once. It needs the lock. */
typedef struct {
    Images *images;
    json_t *names;
    GHashTable *changed; /* by ID: the Image, or NULL to remove it */
} Edit;

static Edit edit_begin(Images *images)
{
    return (Edit){ images, json_copy(images->names),
                   g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                         (GDestroyNotify)image_unref) };
}

static void edit_clear(Edit *edit)
{
    json_decref(edit->names);
    g_hash_table_unref(edit->changed);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Edit, edit_clear)

static Image *edit_get(const Edit *edit, const char *id)
{
    void *image = NULL;
    return !id || g_hash_table_lookup_extended(edit->changed, id, NULL, &image)
               ? image
               : g_tree_lookup(edit->images->by_id, id);
}

/* Takes `image`. */
static void edit_set(const Edit *edit, const char *id, Image *image)
{
    g_hash_table_replace(edit->changed, g_strdup(id), image);
}

static void edit_unname(const Edit *edit, const char *name)
{
    const char *id = json_get_string(edit->names, name);
    if (id)
        edit_set(edit, id, image_ref(edit_get(edit, id)));
    json_object_del(edit->names, name);
}

static size_t edit_count_names(const Edit *edit, const char *id, NameKinds kinds)
{
    g_autoptr(json_t) names = names_of(edit->names, id, kinds);
    return json_array_size(names);
}

static bool edit_store(Edit *edit, GError **error)
{
    g_autoptr(json_t) records = json_object();
    GHashTableIter iterator;
    void *id, *image;
    for (g_hash_table_iter_init(&iterator, edit->changed);
         g_hash_table_iter_next(&iterator, &id, &image);) {
        json_t *record = image ? image_to_json(image) : json_null();
        json_object_set_new(record, "names", names_of(edit->names, id, NAMES_ALL));
        json_object_set_new(records, id, record);
    }
    if (!store_put_all(edit->images->depot->store, OCI_KIND, records, error))
        return false;
    for (g_hash_table_iter_init(&iterator, edit->changed);
         g_hash_table_iter_next(&iterator, &id, &image);)
        if (image)
            g_tree_replace(edit->images->by_id, g_strdup(id), image_ref(image));
        else
            g_tree_remove(edit->images->by_id, id);
    json_decref(edit->images->names);
    edit->images->names = g_steal_pointer(&edit->names);
    return true;
}

/* Each step of a build would otherwise keep a whole copy of the files. */
static void let_go_of_steps(const Edit *edit, const Image *image)
{
    for (const Image *step = edit_get(edit, image->parent);
         step && step->root && step->root != image->root && step->parent &&
         !edit_count_names(edit, step->id, NAMES_ALL);
         step = edit_get(edit, step->parent)) {
        Image bare = *step;
        bare.root = NULL;
        Image *replacement = image_new(&bare);
        edit_set(edit, replacement->id, replacement);
        step = replacement;
    }
}

bool images_put(Images *images, Image *image, const char *const *names, GError **error)
{
    LOCK_SCOPE(&images->lock);
    g_auto(Edit) edit = edit_begin(images);
    /* An image keeps its first parent, so that no line of them runs in a circle. */
    const Image *known = edit_get(&edit, image->id);
    Image parts = *image;
    parts.parent = known ? known->parent : edit_get(&edit, image->parent) ? image->parent : NULL;
    edit_set(&edit, image->id, image_new(&parts));
    for (; names && *names; names++) {
        edit_unname(&edit, *names);
        json_object_set_new(edit.names, *names, json_string(image->id));
    }
    let_go_of_steps(&edit, &parts);
    return edit_store(&edit, error);
}

static bool fail_built_in(const char *name, GError **error)
{
    return fail(error, "image.denied", "%s is a built-in image\nName another image.", name);
}

bool images_check_new_name(const char *name, GError **error)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-/:");
    if (!g_ascii_isalnum(name[0]) || name[length] || length > KIT_NAME_MAX)
        return fail(error, "name.invalid",
                    "'%.200s' is not a valid image name\nUse up to %d letters, digits and _.-/: "
                    "starting with a letter or digit.",
                    name, KIT_NAME_MAX);
    return !(g_strv_contains(built_in, name) || g_str_equal(name, IMAGE_EMPTY)) ||
           fail_built_in(name, error);
}

bool images_add(Images *images, const char *name, const Image *image, GError **error)
{
    g_autoptr(json_t) record = image_to_json(image);
    LOCK_SCOPE(&images->lock);
    if (!images_check_new_name(name, error) ||
        !store_put(images->depot->store, KIT_KIND, name, record, error))
        return false;
    g_tree_insert(images->of_kits, g_strdup(name), image_new(image));
    return true;
}

static bool has_children(const Edit *edit, const char *id)
{
    for (GTreeNode *node = g_tree_node_first(edit->images->by_id); node;
         node = g_tree_node_next(node)) {
        const Image *image = edit_get(edit, g_tree_node_key(node));
        if (image && g_strcmp0(image->parent, id) == 0)
            return true;
    }
    return false;
}

static json_t *remove_oci(Images *images, const Match *found, bool force, GError **error)
{
    g_auto(Edit) edit = edit_begin(images);
    const char *id = found->image->id;
    size_t tags = edit_count_names(&edit, id, NAMES_TAGS);
    if (!found->oci_name && ((tags > 1 && !force) || has_children(&edit, id)))
        return fail_null(error, "image.conflict",
                         "image %.19s has several names, or others were made from it\nRemove those "
                         "first; --force removes all its names.",
                         id);
    /* The names by digest go with the last tag. */
    bool only_this = found->oci_name && (tags > 1 || strchr(found->oci_name, '@'));
    g_autoptr(json_t) result = json_pack("{so s[]}", "untagged",
                                         only_this ? json_pack("[s]", found->oci_name)
                                                   : names_of(edit.names, id, NAMES_ALL),
                                         "deleted");
    g_auto(GStrv) untagged = json_get_strings(result, "untagged");
    for (char **name = untagged; *name; name++)
        edit_unname(&edit, *name);

    for (const Image *image = found->image;
         image && !has_children(&edit, image->id) && !edit_count_names(&edit, image->id, NAMES_ALL);
         image = edit_get(&edit, image->parent)) {
        json_array_append_new(json_object_get(result, "deleted"), json_string(image->id));
        edit_set(&edit, image->id, NULL);
    }
    return edit_store(&edit, error) ? g_steal_pointer(&result) : NULL;
}

json_t *images_remove(Images *images, const char *name, bool force, GError **error)
{
    LOCK_SCOPE(&images->lock);
    Match found;
    if (!match(images, name, &found, error) ||
        (found.built_in && !fail_built_in(found.built_in, error)))
        return NULL;
    if (!found.kit_name)
        return remove_oci(images, &found, force, error);
    if (!store_put(images->depot->store, KIT_KIND, found.kit_name, NULL, error))
        return NULL;
    json_t *result =
        json_pack("{s[s] s[s]}", "untagged", found.kit_name, "deleted", found.image->id);
    g_tree_remove(images->of_kits, found.kit_name);
    return result;
}
