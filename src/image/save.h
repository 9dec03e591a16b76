/* save.h - images as one tar file: an OCI layout that `docker load` reads too. */
#pragma once

#include "image/image.h"

typedef struct Saving Saving;

Saving *saving_new(void);
void saving_free(Saving *saving);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Saving, saving_free)

/* An OCI image, whose layers are checked now. `tag` is in its short form, or NULL. */
MUST_USE bool saving_add(Saving *saving, const Image *image, const char *tag, GError **error);
MUST_USE bool saving_write(const Saving *saving, WorkSink *sink, void *context, GError **error);
