/* common.h - what a push and a pull share: their arguments, keys and errors. */
#pragma once

#include "crypto/digest.h"
#include "image/reference.h"
#include "sandbox/shipping/shipping.h"

/* Where it goes or comes from, if the policy permits that and the host is not offline. */
Reference *shipment_reference(Engine *engine, const Shipment *shipment, GError **error);
/* The user's key. */
Secret *shipment_key(const Shipment *shipment, GError **error);

/* The key of the one push that has this salt, and the value that recognises the user's. */
Secret *shipment_derive(Secret *key, const char *salt, char ret_check[static DIGEST_HEX_LENGTH + 1],
                        GError **error);

/* Makes a helper's error speak of a snapshot, with a next step. `missing` is the code for a 404. */
void shipment_reword(GError **error, const char *missing);
