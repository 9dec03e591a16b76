/* catalog.h - the images of one state folder, and their names. */
#pragma once

#include "image/image.h"
#include "machine/depot.h"

typedef struct Images Images;

/* They last as long as the process. Any thread may use them. */
Images *images_open(Depot *depot, GError **error);

/* By a name, an ID or the start of one. */
Image *images_find(Images *images, const char *name, GError **error);
/* Of Image: the OCI images and those of kits. */
GPtrArray *images_stored(Images *images);
/* All the layers that those hold. */
Chain *images_layers(Images *images);
/* Whether any image, of any kind, flattens to this. */
bool images_use_root(Images *images, const Layer *root);

/* A row for each name, and for each image that has none. docs/api.md gives both shapes. */
json_t *images_describe(Images *images);
json_t *images_inspect(Images *images, const Image *image, GError **error);

/* Keeps an OCI image, and moves `names`, which are in their short form, to it. Those may be NULL.
 */
MUST_USE bool images_put(Images *images, Image *image, const char *const *names, GError **error);
/* The same for a kit's image, whose name is taken as it is. */
MUST_USE bool images_check_new_name(const char *name, GError **error);
MUST_USE bool images_add(Images *images, const char *name, const Image *image, GError **error);

/* Removes a name, and the image with its last one, unless another was made from it. By an ID,
 * removes all its names, which takes `force` if there are several. -> {untagged, deleted} */
json_t *images_remove(Images *images, const char *name, bool force, GError **error);
