/* key.h - opens the key that a person names with --key. */
#pragma once

#include "crypto/key.h"

/* If it has a passphrase, that comes from $KOSA8_KEY_PASSPHRASE or else the terminal. */
Key *cli_open_private_key(const char *path, GError **error);
