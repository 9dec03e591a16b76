/* keep.h - what the operations on images share. */
#pragma once

#include "image/compose.h"
#include "image/reference.h"
#include "sandbox/core/state.h"
#include "sandbox/images/operations.h"

/* The arguments of an operation that adds a step to an image. */
extern const Field image_step_fields[];

/* *ret is the short form of the argument "tag", or NULL if there is none. */
MUST_USE bool image_read_tag(const json_t *args, char **ret, GError **error);
/* Checks `args`, and gives the argument "image" if the policy permits its registry. */
Reference *image_read_reference(Engine *engine, const json_t *args, const Field *fields,
                                GError **error);
/* As an OCI image, whatever kind it is. */
Image *image_find_oci(Engine *engine, const char *name, GError **error);
/* With its squashfs. */
Image *image_find_flattened(Engine *engine, const char *name, GError **error);

/* Keeps `image` under `tag`, which may be NULL, and describes it. */
json_t *image_keep(Engine *engine, Image *image, const char *tag, GError **error);
/* The same for one more step on `parent`, which is kept too. `layer` may be NULL. */
json_t *image_keep_step(Engine *engine, Image *parent, Layer *layer, const json_t *args,
                        GError **error);
