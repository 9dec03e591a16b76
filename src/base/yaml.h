/* yaml.h - files that people write, read into JSON against a shape.
 *
 * The shape decides each scalar's type, so `1.10` and `no` stay text where text is wanted.
 * Aliases and tags are refused, so the result is never larger than the text. */
#pragma once

#include "base/json.h"

#define YAML_MAX_DEPTH 32

typedef enum {
    SHAPE_TEXT,
    SHAPE_INTEGER,
    SHAPE_BOOLEAN,
    SHAPE_LIST,       /* of `inner` */
    SHAPE_DICTIONARY, /* any keys, each with an `inner` */
    SHAPE_RECORD,     /* `inner` is a table of its keys, ending with a zeroed row */
    SHAPE_ANY,        /* an unquoted scalar that spells a JSON value is that value */
} ShapeType;

typedef struct YamlShape YamlShape;
struct YamlShape {
    const char *key; /* in a record */
    ShapeType type;
    const YamlShape *inner;
    bool required;
    /* Optional. Its error gets the value's line. */
    bool (*check)(const json_t *value, GError **error);
    bool needs_value; /* its key with no value is an error, where leaving it out would do harm */
};

/* Errors have `code`, and start with "SOURCE:LINE: ". A key with no value counts as absent. */
json_t *yaml_read(const char *source, const char *text, const YamlShape *shape, const char *code,
                  GError **error);
