/* Reads an archive from `docker save`, or an OCI layout in a tar file. */
#include "image/oci.h"
#include "image/reference.h"
#include "imager/jobs.h"
#include "imager/tar_input.h"

#define PART_SIZE 65536
#define DOCUMENTS_MAX ((size_t)256 << 20)
#define ENTRIES_MAX 65536
#define LINKS_MAX 8
#define INDEX_DEPTH_MAX 4

/* Each is an object by the file's name, made absolute. */
typedef struct {
    json_t *digests, *links;
    json_t *texts; /* of those that may be JSON, by digest */
    size_t text_size;
    unsigned found;
} Contents;

static bool store_file(Contents *contents, TarInput *input, const char *name, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    uint8_t part[PART_SIZE];
    ssize_t size;
    while ((size = tar_input_read(input, part, sizeof part, error)) > 0) {
        if (!link_add_bytes(part, (size_t)size, error))
            return false;
        if (text->len <= OCI_DOCUMENT_MAX)
            g_string_append_len(text, (const char *)part, size);
    }
    g_autofree char *digest = size == 0 ? link_end_blob(error) : NULL;
    if (!digest)
        return false;
    json_object_set_new_nocheck(contents->digests, name, json_string(digest));
    if (text->len <= OCI_DOCUMENT_MAX && strlen(text->str) == text->len &&
        (contents->text_size += text->len) <= DOCUMENTS_MAX)
        json_object_set_new(contents->texts, digest, json_string(text->str));
    return true;
}

static bool read_entry(Contents *contents, TarInput *input, struct archive_entry *entry,
                       GError **error)
{
    g_autofree char *name = g_canonicalize_filename(archive_entry_pathname(entry), "/");
    g_autofree char *folder = g_path_get_dirname(name);
    const char *hard = archive_entry_hardlink(entry), *soft = archive_entry_symlink(entry);
    if (!hard && !soft)
        return archive_entry_filetype(entry) != AE_IFREG ||
               store_file(contents, input, name, error);
    g_autofree char *target = g_canonicalize_filename(hard ? hard : soft, hard ? "/" : folder);
    json_object_set_new_nocheck(contents->links, name, json_string_nocheck(target));
    return true;
}

static bool read_contents(Contents *contents, uint64_t limit, GError **error)
{
    g_autoptr(TarInput) input = tar_input_open(IMAGER_FIRST_INPUT, &limit, error);
    struct archive_entry *entry;
    for (unsigned count = 0; input && tar_input_next(input, &entry, error); count++) {
        if (!entry)
            return true;
        if (count == ENTRIES_MAX)
            return fail(error, "image.too_large", "the archive has more than %d entries",
                        ENTRIES_MAX);
        if (!read_entry(contents, input, entry, error))
            break;
    }
    return false;
}

static const char *digest_of(const Contents *contents, const char *path, GError **error)
{
    g_autofree char *start = g_canonicalize_filename(path ? path : "", "/");
    const char *name = start;
    for (int i = 0; i < LINKS_MAX && json_get_string(contents->links, name); i++)
        name = json_get_string(contents->links, name);
    const char *digest = json_get_string(contents->digests, name);
    if (!digest)
        fail(error, "image.damaged", "the archive lacks its file %.200s\nSave the image again.",
             start);
    return digest;
}

static json_t *document_of(const Contents *contents, const char *digest, GError **error)
{
    const char *text = json_get_string(contents->texts, digest);
    g_autoptr(json_t) document = text ? json_parse(text, strlen(text), NULL) : NULL;
    if (!document)
        fail(error, "image.damaged",
             "a manifest, %.80s, is missing, is not JSON or does not match its digest\nSave the "
             "image again.",
             digest);
    return g_steal_pointer(&document);
}

static bool load_saved(Contents *contents, const json_t *saved, GError **error)
{
    const char *config = digest_of(contents, json_get_string(saved, "Config"), error);
    g_auto(GStrv) paths = json_get_strings(saved, "Layers");
    g_auto(GStrv) tags = json_get_strings(saved, "RepoTags");
    if (!config)
        return false;
    g_autoptr(json_t) layers = json_array();
    for (char **path = paths; *path && json_array_size(layers) <= OCI_LAYERS_MAX; path++) {
        const char *digest = digest_of(contents, *path, error);
        if (!digest)
            return false;
        json_array_append_new(layers, json_string(digest));
    }
    contents->found++;
    for (size_t i = 0; i == 0 || i < g_strv_length(tags); i++)
        if (!link_add_image(config, json_incref(layers), tags[i], error))
            return false;
    return true;
}

/* Most tools note only a tag, such as "latest", which names nothing by itself. */
static const char *name_of(const json_t *descriptor)
{
    const json_t *notes = json_object_get(descriptor, "annotations");
    const char *name = json_get_string(notes, OCI_NOTE_NAME);
    const char *tag = json_get_string(notes, OCI_NOTE_TAG);
    if (!name && tag && strpbrk(tag, ":/"))
        name = tag;
    g_autofree char *valid = name ? reference_read_tag(name, NULL) : NULL;
    return valid ? name : NULL;
}

static bool load_described(Contents *contents, const json_t *descriptor, GError **error)
{
    if (!oci_check_descriptor(descriptor, error))
        return false;
    g_autoptr(json_t) document =
        document_of(contents, json_get_string(descriptor, "digest"), error);
    for (int depth = 0; depth < INDEX_DEPTH_MAX && oci_is_index(document); depth++) {
        g_autoptr(json_t) index = g_steal_pointer(&document);
        const json_t *chosen = oci_choose(index, error);
        document = chosen ? document_of(contents, json_get_string(chosen, "digest"), error) : NULL;
    }
    contents->found++;
    return document && oci_check_manifest(document, error) &&
           link_add_manifest(document, name_of(descriptor), error);
}

static bool load_images(Contents *contents, GError **error)
{
    /* Newer versions of Docker write both. Its own lists exactly the images that are whole. */
    const char *saved = digest_of(contents, "manifest.json", NULL);
    const char *digest = saved ? saved : digest_of(contents, "index.json", NULL);
    if (!digest)
        return fail(error, "image.damaged",
                    "the archive has no manifest.json or index.json\nGive one that `docker save`, "
                    "`kosa8 image save` or `skopeo copy` wrote.");
    g_autoptr(json_t) top = document_of(contents, digest, error);
    if (!top)
        return false;
    const json_t *list = saved ? top : json_object_get(top, "manifests");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (saved ? !load_saved(contents, item, error)
                  : oci_suits_host(item) && !load_described(contents, item, error))
            return false;
    }
    return contents->found ||
           fail(error, "image.incompatible", "the archive holds no image for " OCI_PLATFORM);
}

json_t *job_load(const json_t *request, const char *credentials, GError **error)
{
    g_autoptr(json_t) digests = json_object();
    g_autoptr(json_t) links = json_object();
    g_autoptr(json_t) texts = json_object();
    Contents contents = { digests, links, texts };
    return read_contents(&contents, (uint64_t)json_get_integer(request, "limit", 0), error) &&
                   load_images(&contents, error)
               ? json_object()
               : NULL;
}
