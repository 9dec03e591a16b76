/* reference.h - finding and fetching images by the names that Docker's clients give. */
#pragma once

#include "docker/call.h"

#define IMAGE "/v1/images/%s"

bool reference_is_id(const char *text);
/* With ":latest" if it has no tag and is no ID. The caller frees it. */
char *reference_complete(const char *text);
/* A repository and a tag or digest, which may be NULL, as one. */
char *reference_join(const char *repository, const char *tag);
/* `platform` may be NULL. */
MUST_USE bool reference_check_platform(const char *platform, GError **error);

/* The native description. */
json_t *reference_find(const Call *call, const char *text, GError **error);
/* A copy of the part of its config that a container inherits. */
json_t *reference_config(const json_t *image);

/* Reports its progress to the client. `login` is an AuthConfig, or NULL. */
json_t *reference_pull(Call *call, const char *reference, const json_t *login, GError **error);
/* The JSON in X-Registry-Auth or X-Registry-Config, or NULL. */
json_t *reference_logins(const Call *call, const char *header);
