/* operations.h - what the route table can ask about images. docs/api.md gives each one's JSON. */
#pragma once

#include "image/save.h"
#include "sandbox/engine.h"

Operation image_list, image_inspect, image_remove, image_tag, image_derive;
Operation sandbox_commit_layer, sandbox_add_image;

/* For work in this engine's state folder. It has no watcher. */
Work engine_work(Engine *engine);

/* `credentials` is as the Kosa8-Registry-Auth header has them, or NULL. */
typedef json_t *RegistryOperation(Engine *engine, const Work *work, const json_t *args,
                                  const char *credentials, GError **error);
RegistryOperation image_pull, image_push, image_login;

/* Each reads a tar file: of images, and of one image's files. */
typedef json_t *ArchiveOperation(Engine *engine, const json_t *args, WorkSource *source,
                                 void *context, GError **error);
ArchiveOperation image_load, image_import;
Saving *image_prepare_save(Engine *engine, const json_t *args, GError **error);
