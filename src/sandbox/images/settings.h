/* settings.h - what a sandbox keeps of its OCI image's config, in its profile. */
#pragma once

#include "image/image.h"
#include "sandbox/sandbox.h"

/* Sets "image_id" and, unless it is a built-in image, "image_config". */
MUST_USE bool settings_adopt(json_t *profile, const Image *image, GError **error);
/* Gives `profile` those of another, whose disk it now has. */
void settings_inherit(json_t *profile, const json_t *from);

/* An exec's arguments, completed with the user and folder of the sandbox's image or, if they name
 * an "image" that was pulled into it, turned into a command that runs inside that. */
json_t *settings_complete_exec(Sandbox *sandbox, const json_t *args, GError **error);
/* The user that the image runs as, borrowed. */
const char *settings_user(const json_t *settings);
