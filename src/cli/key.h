/* key.h - opens the key that a person names with --key. */
#pragma once

#include "crypto/key.h"

/* A PEM file, or a pkcs11: URI. A passphrase or PIN comes from $KOSA8_KEY_PASSPHRASE or else the
 * terminal. */
Key *cli_open_private_key(const char *path, GError **error);
