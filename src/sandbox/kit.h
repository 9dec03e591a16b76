/* kit.h - a kit: an agent's recipe, machine and routes, as docs/kits.md specifies them. */
#pragma once

#include "base/json.h"

#define KIT_MAX_SIZE (256 << 10)
#define KIT_INTEGRITY_SIZE 64
#define KIT_DEFAULT_IMAGE "base"

typedef struct Kit Kit;

/* `source` names the text in errors. */
Kit *kit_parse(const char *source, const char *text, GError **error);
void kit_free(Kit *kit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Kit, kit_free)

/* The checked document, which lasts as long as the kit. */
const json_t *kit_document(const Kit *kit);
const char *kit_name(const Kit *kit);
/* The SHA-256 of its text, as hex. */
const char *kit_digest(const Kit *kit);
/* Keeps a signature over the kit's `text`, unchecked, for the daemon to hold to its policy. */
void kit_set_signature(Kit *kit, const char *text, json_t *envelope);
/* Says in a create request that it comes from this kit. */
void kit_identify(const Kit *kit, json_t *request);

/* Fills in what a create request leaves unset. Of the routes that share a name, it takes the first
 * whose secret `is_set`, and fails with "secret.required" if there is none. With no `is_set`, it
 * adds only the machine's shape. */
MUST_USE bool kit_amend_request(const Kit *kit, bool (*is_set)(const char *variable),
                                json_t *request, GError **error);

/* The kit's command followed by `args`; empty if both are. Free with g_strfreev(). */
char **kit_argv(const Kit *kit, const char *const *args);

/* Changes with everything that decides the image's content. The caller frees it. */
char *kit_image_name(const Kit *kit, const char *base_digest, int64_t disk_size);

/* Decodes npm's "sha512-BASE64". */
MUST_USE bool kit_parse_integrity(const char *text, uint8_t ret[static KIT_INTEGRITY_SIZE]);
