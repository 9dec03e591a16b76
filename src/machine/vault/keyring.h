/* keyring.h - the key hierarchy: one master key, which wraps a key for each encrypted layer.
 *
 * The master key is read at each use, so taking its file away locks the layers. */
#pragma once

#include "crypto/cipher.h"

typedef struct Keyring Keyring;

/* Wrapped keys go in `folder`. The master key is $KOSA8_MASTER_FILE or else `default_master`, which
 * is made at first use. It lasts as long as the process, and any thread may use it. */
Keyring *keyring_new(const char *folder, const char *default_master);

/* Whether there is a master key, and it is the one that wrapped the earlier keys. */
MUST_USE bool keyring_check(Keyring *keyring, GError **error);

MUST_USE bool keyring_put(Keyring *keyring, const char *digest, Secret *key, GError **error);
Secret *keyring_get(Keyring *keyring, const char *digest, GError **error);
