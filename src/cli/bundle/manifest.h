/* manifest.h - the signed list of a bundle's files, specified in docs/formats.md. */
#pragma once

#include "base/json.h"
#include "crypto/key.h"

#define BUNDLE_SIGNATURE_NAME "bundle.sig"
#define BUNDLE_MAX_FILES 10000
#define BUNDLE_MAX_DEPTH 16
#define BUNDLE_MAX_MANIFEST_SIZE (4 << 20)

/* Lists all that is in `folder`, and writes the manifest and its signature there. */
json_t *bundle_sign(const char *folder, const Key *key, GError **error);

/* The manifest, if `trusted` signed it and the folder holds exactly the names in it. The content
 * of each file is for bundle_read_file() to check. */
json_t *bundle_open(const char *folder, const Key *trusted, GError **error);

/* Checks one member of the manifest's `files`. Unless `copy` is -1, the bytes that were checked are
 * written to it, so a file that changes meanwhile gains nothing. */
MUST_USE bool bundle_read_file(const char *folder, const char *name, const json_t *entry, int copy,
                               GError **error);
