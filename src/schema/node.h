/* node.h - a compiled schema, and the keywords that it is made of. */
#pragma once

#include "base/pattern.h"
#include "schema/schema.h"

typedef enum {
    DRAFT_07 = 1,
    DRAFT_2020 = 2,
    ANY_DRAFT = DRAFT_07 | DRAFT_2020,
} Dialect;

/* What a keyword's argument must be. */
typedef enum {
    TAKES_ANYTHING,
    TAKES_STRING,
    TAKES_BOOLEAN,
    TAKES_NUMBER,
    TAKES_POSITIVE,
    TAKES_COUNT,
    TAKES_ARRAY,
    TAKES_NAMES,
    TAKES_TYPES,
    TAKES_PATTERN,
    TAKES_SCHEMA,
    TAKES_SCHEMAS,
    TAKES_SCHEMA_OR_SCHEMAS,
    TAKES_SCHEMA_BY_NAME,
    TAKES_SCHEMA_BY_PATTERN,
    TAKES_NAMES_BY_NAME,
    TAKES_EITHER_BY_NAME,
} Shape;

typedef enum {
    FOR_ANY,
    FOR_NUMBERS,
    FOR_STRINGS,
    FOR_ARRAYS,
    FOR_OBJECTS,
} Subject;

typedef struct Trial Trial;
typedef bool Check(Trial *trial, const json_t *argument);

typedef struct {
    const char *name;
    Dialect dialects;
    Shape shape;
    Subject subject; /* any other value passes */
    Check *check;    /* NULL if it asserts nothing by itself */
} Keyword;

/* In the order in which they are checked. Ends with a zeroed row. */
extern const Keyword schema_keywords[];

/* One schema object. `true` and `false` need none. */
typedef struct {
    const json_t *object;
    GPtrArray *keywords;  /* those of its keywords that have a check */
    char *base;           /* the URI that its references are relative to */
    const json_t *target; /* of its $ref */
    bool needs_marks;     /* it has an unevaluated* keyword */
} Node;

struct Schema {
    json_t *document;
    Dialect dialect;
    GHashTable *nodes; /* by the address of their object */
    GTree *patterns;   /* by their source */
};
