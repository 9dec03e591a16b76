/* image.h - what a sandbox starts from: a squashfs, and optionally files on the disk above it. */
#pragma once

#include "machine/depot.h"

#define IMAGE_DEFAULT "base"

/* Never changed once shared. */
typedef struct {
    Layer *root;
    Chain *files;       /* NULL in a built-in image */
    uint64_t disk_size; /* of the disk that `files` describes */
} Image;

void image_unref(Image *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_unref)

typedef struct Images Images;

/* They last as long as the process. Any thread may use them. */
Images *images_open(Depot *depot, GError **error);

Image *images_find(Images *images, const char *name, GError **error);
/* [{name, digest, size, built_in}] */
json_t *images_describe(Images *images);
/* The layers of the images that are not built in. */
Chain *images_layers(Images *images);

MUST_USE bool images_check_new_name(const char *name, GError **error);
/* Replaces any image of that name. */
MUST_USE bool images_add(Images *images, const char *name, const Image *image, GError **error);
MUST_USE bool images_remove(Images *images, const char *name, GError **error);
