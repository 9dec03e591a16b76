/* notary.h - signs checkpoints, hashing only what was added since the last. Any thread may use it.
 */
#pragma once

#include "base/json.h"

typedef struct Notary Notary;

Notary *notary_new(const char *home);
void notary_free(Notary *notary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Notary, notary_free)

/* Makes the signing key on first use. Fails if a new entry is not authentic. */
json_t *notary_checkpoint(Notary *notary, int64_t retention_ms, GError **error);
