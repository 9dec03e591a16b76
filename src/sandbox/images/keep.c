/* Listing, naming and removing the images that are here. */
#include "sandbox/images/keep.h"

#include "image/reference.h"
#include "sandbox/identity.h"

const Field image_step_fields[] = {
    { "tag", FIELD_STRING },     { "config", FIELD_OBJECT }, { "created_by", FIELD_STRING },
    { "comment", FIELD_STRING }, { "author", FIELD_STRING }, { 0 },
};

static bool check_room(const void *admission, uint64_t size, GError **error)
{
    return admission_check_disk(admission, size, error);
}

Work engine_work(Engine *engine)
{
    return (Work){ engine->depot->layers, check_room, engine->admission };
}

bool image_read_tag(const json_t *args, char **ret, GError **error)
{
    const char *tag = json_get_string(args, "tag");
    *ret = tag ? reference_read_tag(tag, error) : NULL;
    return !tag || *ret;
}

Image *image_find_oci(Engine *engine, const char *name, GError **error)
{
    Work work = engine_work(engine);
    g_autoptr(Image) image = images_find(engine->images, name, error);
    return image ? compose_as_oci(engine->images, &work, image, error) : NULL;
}

Image *image_find_flattened(Engine *engine, const char *name, GError **error)
{
    Work work = engine_work(engine);
    g_autoptr(Image) image = image_find(engine, name, error);
    return image ? compose_with_root(engine->images, &work, image, error) : NULL;
}

static bool has_image(const Manifest *template, void *images)
{
    return !template->image || images_use_root(images, template->image);
}

json_t *image_keep(Engine *engine, Image *image, const char *tag, GError **error)
{
    if (!images_put(engine->images, image, (const char *[]){ tag, NULL }, error) ||
        !templates_keep(engine->templates, has_image, engine->images, error))
        return NULL;
    json_t *description = images_inspect(engine->images, image, error);
    json_object_set_new(description, "name", tag ? json_string(tag) : json_null());
    return description;
}

json_t *image_keep_step(Engine *engine, Image *parent, Layer *layer, const json_t *args,
                        GError **error)
{
    Work work = engine_work(engine);
    g_autofree char *tag = NULL;
    g_autoptr(Image) image =
        image_read_tag(args, &tag, error) ? compose_step(&work, parent, layer, args, error) : NULL;
    g_autoptr(Image) known = images_find(engine->images, parent->id, NULL);
    if (!image ||
        (!known && parent->layers->len && !images_put(engine->images, parent, NULL, error)))
        return NULL;
    return image_keep(engine, image, tag, error);
}

json_t *image_list(Engine *engine, const char *name, const json_t *args, GError **error)
{
    return json_pack("{so}", "images", images_describe(engine->images));
}

json_t *image_inspect(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Image) image = image_find(engine, name, error);
    return image ? images_inspect(engine->images, image, error) : NULL;
}

json_t *image_tag(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "tag", FIELD_STRING, true }, { 0 } };
    g_autofree char *tag = NULL;
    if (!json_check_fields(args, fields, error) || !image_read_tag(args, &tag, error))
        return NULL;
    g_autoptr(Image) image = image_find_oci(engine, name, error);
    return image ? image_keep(engine, image, tag, error) : NULL;
}

json_t *image_derive(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Image) parent = json_check_fields(args, image_step_fields, error)
                                  ? image_find_oci(engine, name, error)
                                  : NULL;
    return parent ? image_keep_step(engine, parent, NULL, args, error) : NULL;
}

static bool lacks_files(const Manifest *template, void *files)
{
    return !chain_starts_with(template->disk, files);
}

static json_t *forget(Engine *engine, const char *name, bool force, GError **error)
{
    g_autoptr(Image) image = images_find(engine->images, name, error);
    g_autoptr(json_t) result = image && image_check_pin(image, name, error)
                                   ? images_remove(engine->images, name, force, error)
                                   : NULL;
    return result &&
                   (!image->files ||
                    templates_keep(engine->templates, lacks_files, image->files, error)) &&
                   templates_keep(engine->templates, has_image, engine->images, error)
               ? g_steal_pointer(&result)
               : NULL;
}

json_t *image_remove(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "force", FIELD_BOOLEAN }, { 0 } };
    json_t *result = json_check_fields(args, fields, error)
                         ? forget(engine, name, json_get_bool(args, "force"), error)
                         : NULL;
    if (json_array_size(json_object_get(result, "deleted"))) {
        spares_drop(engine->spares, NULL);
        ram_cache_trim(engine->depot->ram, 0);
        engine_collect(engine);
    }
    json_object_set_new(result, "name", json_string(name));
    return result;
}
