/* A list of a schema and values. Negating a schema must negate every verdict. */
#include <stdlib.h>

#include "schema/schema.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(json_t) list = json_parse(data, size, NULL);
    json_t *document = json_array_get(list, 0);
    g_autoptr(Schema) schema = schema_compile(document, NULL);
    if (!schema)
        return 0;
    g_autofree char *text = json_canonical(document);
    g_autoptr(json_t) negated = json_pack("{s:O}", "not", document);
    g_autoptr(Schema) opposite = strchr(text, '$') ? NULL : schema_compile(negated, NULL);
    for (size_t i = 1; i < json_array_size(list); i++) {
        const json_t *value = json_array_get(list, i);
        if (schema_validate(schema, value, NULL) && opposite &&
            schema_validate(opposite, value, NULL))
            abort();
    }
    return 0;
}
