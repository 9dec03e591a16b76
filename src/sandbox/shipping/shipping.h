/* shipping.h - a snapshot's export, encrypted, through a registry.
 *
 * The daemon does the cryptography, so the helper that meets the registry holds neither the key nor
 * any plain text. */
#pragma once

#include "image/work.h"
#include "sandbox/engine.h"

typedef struct {
    const char *name;        /* of the snapshot on this host */
    const json_t *args;      /* {image, progress?} */
    const char *credentials; /* as the Kosa8-Registry-Auth header has them, or NULL */
    const char *key;         /* as the Kosa8-Snapshot-Key header has it, or NULL */
} Shipment;

typedef json_t *ShippingOperation(Engine *engine, const Work *work, const Shipment *shipment,
                                  GError **error);
ShippingOperation snapshot_push, snapshot_pull;
