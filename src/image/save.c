#include "image/save.h"

#include "channel/wire/tar.h"
#include "crypto/digest.h"
#include "image/compose.h"
#include "image/oci.h"
#include "image/reference.h"

#define BLOBS "blobs/sha256/"

struct Saving {
    Chain *blobs;
    json_t *documents;          /* by path */
    json_t *index, *for_docker; /* borrowed from those */
};

Saving *saving_new(void)
{
    Saving *saving = g_new(Saving, 1);
    *saving = (Saving){ chain_new(), .index = json_array(), .for_docker = json_array() };
    saving->documents =
        json_pack("{s{ss} s{si ss so} so}", "oci-layout", "imageLayoutVersion", "1.0.0",
                  "index.json", "schemaVersion", 2, "mediaType", OCI_TYPE_INDEX, "manifests",
                  saving->index, "manifest.json", saving->for_docker);
    return saving;
}

void saving_free(Saving *saving)
{
    if (!saving)
        return;
    chain_unref(saving->blobs);
    json_decref(saving->documents);
    g_free(saving);
}

static json_t *add_blob(Saving *saving, Layer *blob)
{
    if (!g_ptr_array_find(saving->blobs, blob, NULL))
        g_ptr_array_add(saving->blobs, layer_ref(blob));
    return json_sprintf(BLOBS "%s", layer_digest(blob));
}

static json_t *notes_for(const char *tag)
{
    g_autoptr(Reference) reference = reference_parse(tag, NULL);
    return json_pack(
        "{so ss}", OCI_NOTE_NAME,
        json_sprintf("%s/%s:%s", reference->registry, reference->repository, reference->tag),
        OCI_NOTE_TAG, reference->tag);
}

bool saving_add(Saving *saving, const Image *image, const char *tag, GError **error)
{
    json_t *manifest = layer_verify(image->config, error) ? compose_manifest(image, error) : NULL;
    if (!manifest)
        return false;
    g_autofree char *text = json_canonical(manifest);
    g_autofree char *hex = digest_hex_of(text, strlen(text));
    g_autofree char *path = g_strconcat(BLOBS, hex, NULL);
    json_object_set_new(saving->documents, path, manifest);
    json_t *descriptor = oci_descriptor(OCI_TYPE_MANIFEST, hex, strlen(text));
    if (tag)
        json_object_set_new(descriptor, "annotations", notes_for(tag));
    json_array_append_new(saving->index, descriptor);

    json_t *layers = json_array();
    for (unsigned i = 0; i < image->layers->len; i++)
        json_array_append_new(layers, add_blob(saving, chain_layer(image->layers, i)));
    json_array_append_new(saving->for_docker,
                          json_pack("{so so s[s*]}", "Config", add_blob(saving, image->config),
                                    "Layers", layers, "RepoTags", tag));
    return true;
}

/* It holds either `text` or `blob`. */
static bool write_file(const char *path, const char *text, Layer *blob, WorkSink *sink,
                       void *context, GError **error)
{
    TarEntry entry = { .type = TAR_FILE,
                       .mode = 0644,
                       .size = text ? strlen(text) : layer_size(blob) };
    g_strlcpy(entry.path, path, sizeof entry.path);
    uint8_t header[TAR_MAX_HEADER];
    Writer out = writer_into(header, sizeof header);
    tar_put_header(&out, &entry);
    size_t padding = tar_padding(entry.size);
    return sink(context, header, out.size, error) &&
           (text ? sink(context, text, entry.size, error)
                 : layer_stream(blob, sink, context, error)) &&
           (!padding || sink(context, tar_zeros, padding, error));
}

bool saving_write(const Saving *saving, WorkSink *sink, void *context, GError **error)
{
    const char *name;
    json_t *document;
    json_object_foreach (saving->documents, name, document) {
        g_autofree char *text = json_canonical(document);
        if (!write_file(name, text, NULL, sink, context, error))
            return false;
    }
    for (unsigned i = 0; i < saving->blobs->len; i++) {
        Layer *blob = chain_layer(saving->blobs, i);
        g_autofree char *path = g_strconcat(BLOBS, layer_digest(blob), NULL);
        if (!write_file(path, NULL, blob, sink, context, error))
            return false;
    }
    return sink(context, tar_zeros, sizeof tar_zeros, error);
}
