/* template.h - saved machines that new sandboxes are restored from, made on first use. */
#pragma once

#include "machine/hypervisor.h"

typedef struct Templates Templates;

/* They last as long as the process. Any thread may use them. */
Templates *templates_open(Depot *depot, GError **error);

/* A booted machine of this shape with nothing mounted, ready for any image and disk. */
Manifest *templates_booted(Templates *templates, const Hypervisor *hypervisor, const Shape *shape,
                           GError **error);

typedef struct {
    Shape shape;
    Layer *image;
    const Chain *files; /* what the data disk starts with; NULL for an empty one */
    bool fresh;         /* boot for this caller alone, and keep nothing */
} TemplateRequest;

/* One that has also mounted the image and the disk, and has its workload frozen. */
Manifest *templates_mounted(Templates *templates, const Hypervisor *hypervisor,
                            const TemplateRequest *request, GError **error);

typedef bool TemplateTest(const Manifest *template, void *context);
/* Forgets those that `wanted` refuses. They are made again when needed. */
MUST_USE bool templates_keep(Templates *templates, TemplateTest *wanted, void *context,
                             GError **error);
/* Of Manifest. */
GPtrArray *templates_list(Templates *templates);
