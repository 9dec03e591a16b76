/* scrub.h - masks given strings in a stream, wherever its pieces were cut. No I/O.
 *
 * A mask is as long as what it hides, so lengths that were already announced stay true. */
#pragma once

#include "base/secret.h"

#define SCRUB_PIECE_SIZE 65536
/* Anything shorter would turn up by chance, and masking it would damage downloads. */
#define SCRUB_MIN_LENGTH 6

typedef struct Scrubber Scrubber;

Scrubber *scrubber_new(void);
void scrubber_free(Scrubber *scrubber);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scrubber, scrubber_free)

/* The ways in which a server commonly writes `value` back, each followed by a NUL: as it is,
 * escaped for JSON or for a URL, and within base64 at each offset. */
Secret *scrub_spellings(Secret *value, GError **error);

/* Call these before the first piece. The first keeps a reference; the second borrows. */
void scrubber_add_spellings(Scrubber *scrubber, Secret *spellings);
void scrubber_add_text(Scrubber *scrubber, const char *text);
bool scrubber_is_idle(const Scrubber *scrubber);
bool scrubber_finds(const Scrubber *scrubber, const char *text);

/* Where to put the next piece, of at most SCRUB_PIECE_SIZE bytes. */
uint8_t *scrubber_space(Scrubber *scrubber);
/* The bytes that are safe to pass on, now that `added` more are in that space. They last until the
 * next call. Unless this is the `last` piece, an end that could begin a string is held back:
 * with a secret among them, any last word, whether or not it begins that secret. */
Reader scrubber_release(Scrubber *scrubber, size_t added, bool last);
/* How many strings it has masked. */
size_t scrubber_hits(const Scrubber *scrubber);
