/* oci.h - the documents of the OCI image format. No I/O. Bad ones fail with "image.damaged". */
#pragma once

#include "base/json.h"

#define OCI_DIGEST_PREFIX "sha256:"
#define OCI_PLATFORM "linux/amd64"
#define OCI_DOCUMENT_MAX ((size_t)4 << 20)
#define OCI_LAYERS_MAX 128
#define OCI_HISTORY_MAX 16384
/* The part of a config that every sandbox of the image carries. */
#define OCI_SETTINGS_MAX ((size_t)256 << 10)

#define OCI_TYPE_INDEX "application/vnd.oci.image.index.v1+json"
#define OCI_TYPE_MANIFEST "application/vnd.oci.image.manifest.v1+json"
#define OCI_TYPE_CONFIG "application/vnd.oci.image.config.v1+json"
#define OCI_TYPE_LAYER "application/vnd.oci.image.layer.v1.tar"
#define OCI_NOTE_TAG "org.opencontainers.image.ref.name"
#define OCI_NOTE_NAME "io.containerd.image.name"

/* The hex digits of "sha256:HEX", borrowed; NULL for anything else, NULL included. */
const char *oci_digest_hex(const char *digest);
json_t *oci_descriptor(const char *type, const char *hex, uint64_t size);
/* By the first bytes of a layer. */
const char *oci_layer_type(Reader start);

/* A JSON object of at most OCI_DOCUMENT_MAX bytes. */
json_t *oci_parse(const char *what, Reader bytes, GError **error);
/* Whether it has a SHA-256 digest and a size. */
MUST_USE bool oci_check_descriptor(const json_t *descriptor, GError **error);

bool oci_is_index(const json_t *document);
/* Whether a descriptor in an index may be an image for this host. */
bool oci_suits_host(const json_t *descriptor);
/* The descriptor of this host's image, borrowed. Fails with "image.incompatible". */
const json_t *oci_choose(const json_t *index, GError **error);
MUST_USE bool oci_check_manifest(const json_t *manifest, GError **error);

MUST_USE bool oci_check_config(const json_t *config, size_t layer_count, GError **error);
/* A config's "config": how to run the image. */
MUST_USE bool oci_check_settings(const json_t *settings, GError **error);
/* Their "Env", as an object. */
json_t *oci_environment(const json_t *settings);
/* The config of an image with no layer. */
json_t *oci_empty_config(void);
