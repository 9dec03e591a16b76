/* What a registry or an archive says: names, challenges, manifests and configs. */
#include "image/artifact.h"
#include "image/reference.h"
#include "imager/challenge.h"

static void check_name(const char *text)
{
    g_autoptr(Reference) first = reference_parse(text, NULL);
    if (!first)
        return;
    /* The policy judges one form and the helper dials the other, so they must agree. */
    g_autofree char *name = reference_name(first);
    g_autoptr(Reference) second = reference_parse(name, NULL);
    if (second) {
        g_assert_cmpstr(first->registry, ==, second->registry);
        g_assert_cmpstr(first->repository, ==, second->repository);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
    check_name(text);
    g_autoptr(json_t) challenge = challenge_parse(reader_of(data, size));
    g_assert_nonnull(json_get_string(challenge, "scheme"));

    g_autoptr(json_t) document = oci_parse("document", reader_of(data, size), NULL);
    const json_t *chosen = oci_choose(document, NULL);
    g_assert_true(!chosen || oci_digest_hex(json_get_string(chosen, "digest")));
    if (oci_check_manifest(document, NULL))
        g_assert_cmpuint(json_array_size(json_object_get(document, "layers")), <=, OCI_LAYERS_MAX);
    if (oci_check_config(document, 0, NULL))
        json_decref(oci_environment(json_object_get(document, "config")));
    if (artifact_check_manifest(document, NULL))
        g_assert_false(oci_check_manifest(document, NULL));
    if (artifact_check_parts(json_object_get(document, "layers"), NULL))
        g_assert_cmpuint(json_array_size(json_object_get(document, "layers")), <=,
                         ARTIFACT_PARTS_MAX);
    if (artifact_check_config(document, NULL))
        g_assert_cmpuint(strlen(json_get_string(document, "check")), ==, 64);
    return 0;
}
