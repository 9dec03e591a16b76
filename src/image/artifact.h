/* artifact.h - the manifest and config of a snapshot in a registry. No I/O.
 *
 * docs/formats.md has the format. Bad documents fail with "image.damaged" or "image.incompatible".
 */
#pragma once

#include "image/oci.h"

#define ARTIFACT_VERSION 1
#define ARTIFACT_TYPE_CONFIG "application/vnd.kosa8.snapshot.config+json"
#define ARTIFACT_TYPE_PART "application/vnd.kosa8.snapshot.part"
#define ARTIFACT_PARTS_MAX OCI_LAYERS_MAX
/* A gibibyte of the export, and room for its tags. */
#define ARTIFACT_PART_SIZE_MAX ((int64_t)1025 << 20)

/* Takes both: a descriptor, and an array of them. */
json_t *artifact_manifest(json_t *config, json_t *parts);
MUST_USE bool artifact_check_manifest(const json_t *manifest, GError **error);
/* A manifest's "layers". */
MUST_USE bool artifact_check_parts(const json_t *parts, GError **error);

json_t *artifact_config(const char *salt, const char *check);
MUST_USE bool artifact_check_config(const json_t *config, GError **error);
