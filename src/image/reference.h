/* reference.h - the name of an image in a registry, read as Docker reads it. */
#pragma once

#include "base/error.h"

#define REFERENCE_DEFAULT_REGISTRY "docker.io"

typedef struct {
    char *registry;   /* HOST[:PORT], in lower case */
    char *repository; /* such as "library/redis" */
    char *tag;        /* "latest" unless it or a digest was given; may be NULL */
    char *digest;     /* "sha256:...", or NULL */
} Reference;

/* Fails with "name.invalid". */
Reference *reference_parse(const char *text, GError **error);
void reference_free(Reference *reference);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reference, reference_free)

/* The short forms, such as "redis" and "redis:7". A digest wins over a tag. Free the result. */
char *reference_repository_name(const Reference *reference);
char *reference_name(const Reference *reference);
/* The name that `text` gets as a tag. It may hold no digest. */
char *reference_read_tag(const char *text, GError **error);

/* HOST[:PORT] from what a user or Docker's config calls a registry, which may be a URL. */
char *reference_read_registry(const char *text, GError **error);
/* Whether an entry of `list`, HOST[:PORT] or HOST[:PORT]/PREFIX, covers the repository. A NULL
 * repository asks about any part of the registry. */
bool reference_is_listed(const char *registry, const char *repository, const char *const *list);
