/* key_card.h - keys that stay in a smart card or an HSM, named by a PKCS #11 URI (RFC 7512).
 *
 * This loads the card's driver into the process, so only the CLI calls it. */
#pragma once

#include "crypto/key.h"

bool key_is_card_uri(const char *text);
/* `ask` supplies the PIN, once, unless the URI or the reader's own keypad does. The key signs on
 * one thread at a time. No error quotes the URI, which may hold the PIN. */
Key *key_open_card(const char *text, KeyPassphrase *ask, GError **error);
