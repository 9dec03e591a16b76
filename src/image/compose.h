/* compose.h - makes OCI images. Nothing here gives one a name, or keeps it unless it says so. */
#pragma once

#include "image/catalog.h"

/* From the parts that a registry or an archive gave, once they have been checked and flattened. */
Image *compose_from_parts(Images *images, const Work *work, Layer *config, Chain *layers,
                          GError **error);
/* The same image, with its squashfs. If that had to be made again, it is kept. */
Image *compose_with_root(Images *images, const Work *work, Image *image, GError **error);
/* An OCI image of one layer, with the files of a squashfs. `settings` may be NULL. */
Image *compose_from_root(Images *images, const Work *work, Layer *root, const json_t *settings,
                         GError **error);
/* The image itself if it is an OCI one; for a built-in one, the above. */
Image *compose_as_oci(Images *images, const Work *work, Image *image, GError **error);

/* One more step on an OCI image. `layer` may be NULL.
 * `step` is {config?, created_by?, comment?, author?}; `config` replaces the settings. */
Image *compose_step(const Work *work, const Image *parent, Layer *layer, const json_t *step,
                    GError **error);

/* An OCI image's manifest, as it is saved and pushed. */
json_t *compose_manifest(const Image *image, GError **error);
