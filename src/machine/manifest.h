/* manifest.h - a saved machine: its shape, the host that saved it, and its layers. */
#pragma once

#include "machine/chain.h"

#define SHAPE_MAX_CPUS 64
#define SHAPE_MIN_MEMORY ((uint64_t)256 << 20)
#define SHAPE_MAX_MEMORY ((uint64_t)256 << 30)
#define SHAPE_MIN_DISK ((uint64_t)256 << 20)
#define SHAPE_MAX_DISK ((uint64_t)4 << 40)
/* The boot, then the mount. */
#define TEMPLATE_MEMORY_LAYERS 2
#define DEVICE_STATE_MAX ((size_t)8 << 20)

typedef struct {
    int cpus;
    uint64_t memory, disk;
} Shape;

/* Reads "cpus", "memory" and "disk" over what *shape holds, rounding sizes up to whole MiB. */
MUST_USE bool shape_read(const json_t *object, Shape *shape, GError **error);
json_t *shape_to_json(const Shape *shape);

/* Never changed once shared. */
typedef struct {
    Shape shape;
    json_t *host; /* see hypervisor_describe() */
    Layer *image; /* NULL in a template that has mounted nothing */
    Layer *state;
    Chain *memory, *disk;
} Manifest;

Manifest *manifest_new(void);
Manifest *manifest_ref(Manifest *manifest);
void manifest_unref(Manifest *manifest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Manifest, manifest_unref)

json_t *manifest_to_json(const Manifest *manifest);
/* `object` may be hostile. No layer is opened. */
Manifest *manifest_from_json(LayerStore *store, const json_t *object, GError **error);

/* Every layer that it names, each once. */
Chain *manifest_layers(const Manifest *manifest);
MUST_USE bool manifest_verify(const Manifest *manifest, GError **error);
