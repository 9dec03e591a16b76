/* link.h - what a job can ask of the daemon. image/message.h has the protocol. */
#pragma once

#include "image/message.h"

typedef json_t *ImagerJob(const json_t *request, const char *credentials, GError **error);

/* Now and then while `status` stays the same. `layer` is a digest, or NULL. */
MUST_USE bool link_progress(const char *layer, const char *status, uint64_t current, uint64_t total,
                            GError **error);
MUST_USE bool link_has_blob(const char *digest, bool *ret, GError **error);
MUST_USE bool link_add_bytes(const void *bytes, size_t size, GError **error);
/* Stores the bytes added since the last call, and returns their digest. */
char *link_end_blob(GError **error);
/* Takes `layers`, an array of digests. `name` may be NULL. */
MUST_USE bool link_add_image(const char *config, json_t *layers, const char *name, GError **error);
MUST_USE bool link_add_manifest(const json_t *manifest, const char *name, GError **error);
