/* schema.h - JSON Schema, draft-07 and 2020-12. Both schemas and values may be hostile. */
#pragma once

#include "base/json.h"

typedef struct Schema Schema;

/* The dialect is the one that "$schema" names, or else 2020-12. Fails with "schema.invalid", naming
 * any keyword or reference that cannot be honoured; nothing is ever fetched. Keeps a reference to
 * `document`, which must not change afterwards. */
Schema *schema_compile(json_t *document, GError **error);
void schema_free(Schema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schema, schema_free)

/* Fails with "value.invalid", naming the JSON Pointer and the keyword but not the value; or with
 * "value.too_large" if judging it would pass a limit. Any thread may call it. */
MUST_USE bool schema_validate(const Schema *schema, const json_t *value, GError **error);
