/* Images coming and going: registries and archives. An image is recorded only once it is whole, so
 * work that is cut short leaves only blobs that nothing holds. */
#include "crypto/digest.h"
#include "image/job.h"
#include "image/oci.h"
#include "image/reference.h"
#include "sandbox/identity.h"
#include "sandbox/images/keep.h"

static bool check_permitted(Engine *engine, const char *registry, const char *repository,
                            GError **error)
{
    g_autoptr(Policy) policy = engine_policy(engine);
    return !policy->permitted_registries ||
           reference_is_listed(registry, repository,
                               (const char *const *)policy->permitted_registries) ||
           fail(error, "policy.denied",
                "the policy does not permit the registry %s%s%s\n`kosa8 policy show` lists those "
                "that it does.",
                registry, repository ? "/" : "", repository ? repository : "");
}

Reference *image_read_reference(Engine *engine, const json_t *args, const Field *fields,
                                GError **error)
{
    g_autoptr(Reference) reference = json_check_fields(args, fields, error)
                                         ? reference_parse(json_get_string(args, "image"), error)
                                         : NULL;
    return reference && check_permitted(engine, reference->registry, reference->repository, error)
               ? g_steal_pointer(&reference)
               : NULL;
}

/* `found` is one of the job's images. */
static Image *assemble(Engine *engine, const Work *work, const Job *job, const json_t *found,
                       GError **error)
{
    Layer *config = job_blob(job, json_get_string(found, "config"), error);
    g_auto(GStrv) digests = json_get_strings(found, "layers");
    g_autoptr(Chain) layers = chain_new();
    for (char **digest = digests; config && *digest; digest++) {
        Layer *layer = job_blob(job, *digest, error);
        if (!layer)
            return NULL;
        g_ptr_array_add(layers, layer_ref(layer));
    }
    return config ? compose_from_parts(engine->images, work, config, layers, error) : NULL;
}

static bool name_by_digest(Engine *engine, Image *image, const Reference *reference,
                           const char *manifest, GError **error)
{
    g_autofree char *repository = reference_repository_name(reference);
    g_autofree char *name = g_strconcat(repository, "@", manifest, NULL);
    return images_put(engine->images, image, (const char *[]){ name, NULL }, error);
}

json_t *image_pull(Engine *engine, const Work *work, const json_t *args, const char *credentials,
                   GError **error)
{
    static const Field fields[] = { { "image", FIELD_STRING, true },
                                    { "platform", FIELD_STRING },
                                    { "progress", FIELD_BOOLEAN },
                                    { 0 } };
    static const char *const platforms[] = { "",           "linux",        "amd64",
                                             OCI_PLATFORM, "linux/x86_64", NULL };
    g_autoptr(Reference) reference = image_read_reference(engine, args, fields, error);
    const char *platform = json_get_string(args, "platform");
    if (!reference)
        return NULL;
    if (platform && !g_strv_contains(platforms, platform))
        return fail_null(error, "image.incompatible",
                         "images for %.40s cannot run here\nAsk for " OCI_PLATFORM ".", platform);
    g_autofree char *name = reference_name(reference);
    g_autofree char *before = identify_image(engine, name, NULL);
    JobOptions options = { json_pack("{ss ss}", "job", "pull", "image", name), credentials };
    g_autoptr(Job) job = job_start(work, &options, error);
    g_autoptr(json_t) result = job ? job_finish(job, error) : NULL;
    if (!result)
        return NULL;
    const char *manifest = json_get_string(result, "manifest");
    if (!oci_digest_hex(manifest))
        return fail_null(error, "imager.failed", "kosa8-image did not name the manifest");
    g_autoptr(Image) image = assemble(engine, work, job, json_array_get(job_images(job), 0), error);
    if (!image || !name_by_digest(engine, image, reference, manifest, error))
        return NULL;
    json_t *description = image_keep(engine, image, name, error);
    json_object_update_new(description, json_pack("{ss sb}", "manifest", manifest, "up_to_date",
                                                  g_strcmp0(before, image->id) == 0));
    return description;
}

json_t *image_push(Engine *engine, const Work *work, const json_t *args, const char *credentials,
                   GError **error)
{
    static const Field fields[] = { { "image", FIELD_STRING, true },
                                    { "progress", FIELD_BOOLEAN },
                                    { 0 } };
    g_autoptr(Reference) reference = image_read_reference(engine, args, fields, error);
    g_autofree char *name =
        reference ? reference_read_tag(json_get_string(args, "image"), error) : NULL;
    g_autoptr(Image) image = name ? image_find_oci(engine, name, error) : NULL;
    g_autoptr(json_t) manifest =
        image && image_check_pin(image, json_get_string(args, "image"), error)
            ? compose_manifest(image, error)
            : NULL;
    if (!manifest)
        return NULL;
    g_autoptr(Chain) blobs = chain_new();
    g_ptr_array_add(blobs, layer_ref(image->config));
    chain_append(blobs, image->layers);
    JobOptions options = { json_pack("{ss ss sO}", "job", "push", "image", name, "manifest",
                                     manifest),
                           credentials, blobs };
    g_autoptr(Job) job = job_start(work, &options, error);
    g_autoptr(json_t) result = job ? job_finish(job, error) : NULL;

    g_autofree char *text = json_canonical(manifest);
    g_autofree char *hex = digest_hex_of(text, strlen(text));
    g_autofree char *digest = g_strconcat(OCI_DIGEST_PREFIX, hex, NULL);
    return result && name_by_digest(engine, image, reference, digest, error)
               ? json_pack("{ss ss ss sI}", "name", name, "digest", image->id, "manifest", digest,
                           "size", (json_int_t)strlen(text))
               : NULL;
}

json_t *image_login(Engine *engine, const Work *work, const json_t *args, const char *credentials,
                    GError **error)
{
    static const Field fields[] = { { "registry", FIELD_STRING, true }, { 0 } };
    g_autofree char *registry =
        json_check_fields(args, fields, error)
            ? reference_read_registry(json_get_string(args, "registry"), error)
            : NULL;
    if (!registry || !check_permitted(engine, registry, NULL, error))
        return NULL;
    JobOptions options = { json_pack("{ss ss}", "job", "login", "registry", registry),
                           credentials };
    g_autoptr(Job) job = job_start(work, &options, error);
    g_autoptr(json_t) result = job ? job_finish(job, error) : NULL;
    return result ? json_pack("{ss}", "name", registry) : NULL;
}

/* Checks the arguments before it reads the body. */
static Layer *receive_archive(const Work *work, const json_t *args, char **ret_tag,
                              WorkSource *source, void *context, GError **error)
{
    static const Field fields[] = { { "tag", FIELD_STRING }, { 0 } };
    return json_check_fields(args, fields, error) && image_read_tag(args, ret_tag, error)
               ? work_store(work, source, context, error)
               : NULL;
}

static bool holds_one_image(const json_t *found)
{
    for (size_t i = 1; i < json_array_size(found); i++)
        if (!json_equal(json_object_get(json_array_get(found, i), "config"),
                        json_object_get(json_array_get(found, 0), "config")))
            return false;
    return true;
}

static json_t *load_one(Engine *engine, const Job *job, const json_t *found, const char *tag,
                        GError **error)
{
    Work work = engine_work(engine);
    const char *own = tag ? tag : json_get_string(found, "name");
    g_autofree char *name = own ? reference_read_tag(own, error) : NULL;
    g_autoptr(Image) image = name || !own ? assemble(engine, &work, job, found, error) : NULL;
    g_autoptr(json_t) kept = image ? image_keep(engine, image, name, error) : NULL;
    return kept ? json_pack("{ss? ss}", "name", name, "digest", image->id) : NULL;
}

json_t *image_load(Engine *engine, const json_t *args, WorkSource *source, void *context,
                   GError **error)
{
    Work work = engine_work(engine);
    g_autofree char *tag = NULL;
    Layer *archive = receive_archive(&work, args, &tag, source, context, error);
    if (!archive)
        return NULL;
    g_autoptr(Chain) input = chain_new();
    g_ptr_array_add(input, archive);
    JobOptions options = { json_pack("{ss sI}", "job", "load", "limit",
                                     (json_int_t)work_unpacking_limit(layer_size(archive))),
                           .inputs = input };
    g_autoptr(Job) job = job_start(&work, &options, error);
    g_autoptr(json_t) result = job ? job_finish(job, error) : NULL;
    if (!result)
        return NULL;
    const json_t *found = job_images(job);
    if (tag && !holds_one_image(found))
        return fail_null(error, "image.conflict",
                         "the archive holds several images, and a tag names one\nLeave out --tag, "
                         "and run `kosa8 image tag` afterwards.");
    g_autoptr(json_t) loaded = json_array();
    for (size_t i = 0; i < json_array_size(found) && (i == 0 || !tag); i++)
        if (json_array_append_new(loaded,
                                  load_one(engine, job, json_array_get(found, i), tag, error)))
            return NULL;
    return json_pack("{sO}", "images", loaded);
}

json_t *image_import(Engine *engine, const json_t *args, WorkSource *source, void *context,
                     GError **error)
{
    Work work = engine_work(engine);
    g_autofree char *tag = NULL;
    g_autoptr(Layer) layer = receive_archive(&work, args, &tag, source, context, error);
    g_autoptr(Image) empty = layer ? images_find(engine->images, IMAGE_EMPTY, error) : NULL;
    g_autoptr(json_t) step = json_pack("{ss* ss}", "tag", tag, "comment", "Imported from -");
    return empty ? image_keep_step(engine, empty, layer, step, error) : NULL;
}

/* The tag that `name` stands for, or NULL if it is an ID or a digest. */
static char *tag_of(Engine *engine, const char *name, const Image *image)
{
    g_autofree char *tag = reference_read_tag(name, NULL);
    g_autoptr(Image) tagged = tag ? images_find(engine->images, tag, NULL) : NULL;
    return tagged && (!tagged->config || g_str_equal(tagged->id, image->id)) ? g_steal_pointer(&tag)
                                                                             : NULL;
}

Saving *image_prepare_save(Engine *engine, const json_t *args, GError **error)
{
    static const Field fields[] = { { "images", FIELD_STRINGS, true }, { 0 } };
    if (!json_check_fields(args, fields, error))
        return NULL;
    g_auto(GStrv) names = json_get_strings(args, "images");
    if (!names[0])
        return fail_null(error, "request.invalid", "there is nothing to save\nName an image.");
    g_autoptr(Saving) saving = saving_new();
    for (char **name = names; *name; name++) {
        g_autoptr(Image) image = image_find_oci(engine, *name, error);
        g_autofree char *tag = image ? tag_of(engine, *name, image) : NULL;
        if (!image || !saving_add(saving, image, tag, error))
            return NULL;
    }
    return g_steal_pointer(&saving);
}
