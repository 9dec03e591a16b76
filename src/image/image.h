/* image.h - what a sandbox starts from. There are three kinds:
 *
 * a built-in image is a squashfs; a kit's image adds files on the disk above one; and an OCI image
 * is a config and layers, with the squashfs that they flatten to. */
#pragma once

#include "image/work.h"

#define IMAGE_DEFAULT "base"
#define IMAGE_EMPTY "scratch"

/* Never changed once shared. */
typedef struct {
    char *id;     /* "sha256:..."; of an OCI image, its config's digest */
    Layer *root;  /* NULL in an OCI image whose squashfs was let go: see compose_with_root() */
    Chain *files; /* NULL but in a kit's image */
    uint64_t disk_size; /* of the disk that `files` describes */
    json_t *settings;   /* how to run a kit's image that began as an OCI one, or NULL */
    char *signer;       /* the ID of the trusted key that signed its kit, or NULL */
    Layer *config;      /* NULL but in an OCI image, as are those below */
    Chain *layers;
    char *parent; /* the ID of the image that it was made from here, or NULL */
} Image;

/* Takes a reference to, or a copy of, each part. */
Image *image_new(const Image *parts);
Image *image_ref(Image *image);
void image_unref(Image *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_unref)

/* Its OCI config, which is made up for the other kinds. */
json_t *image_config(const Image *image, GError **error);
/* What is stored about an OCI image apart from its names, or about a kit's; and back, or NULL. */
json_t *image_to_json(const Image *image);
Image *image_from_json(LayerStore *store, const json_t *record);
/* Adds each layer that it holds. */
void image_list_layers(const Image *image, Chain *all);
