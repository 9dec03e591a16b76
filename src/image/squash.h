/* squash.h - between layers and the squashfs that a machine mounts, in confined processes. */
#pragma once

#include "image/work.h"

/* Applies the layers in order. *ret_diff_ids lists the digests of the layers once decompressed. */
Layer *squash_layers(const Work *work, const Chain *layers, json_t **ret_diff_ids, GError **error);
/* Hands on all the files of a squashfs, which may be hostile, as a tar archive. */
MUST_USE bool squash_unpack(Layer *root, WorkSink *sink, void *context, GError **error);
/* Stores that archive as a layer. *ret_diff_id is its digest before compression. */
Layer *squash_to_layer(const Work *work, Layer *root, char **ret_diff_id, GError **error);
