/* apt.h - the host's apt sources, in either of apt's two formats. */
#pragma once

#include "base/error.h"

typedef struct {
    char *uri, *suite, *components;
    bool trusted;    /* marked so, and therefore needs no key */
    bool own_signer; /* names a key that is not Debian's, which a guest would not have */
} AptSource;

/* An empty array of AptSource, which owns their strings. */
GArray *apt_sources_new(void);
/* Each adds the enabled binary sources of one file. */
void apt_sources_add_lines(GArray *sources, const char *text);
void apt_sources_add_stanzas(GArray *sources, const char *text);
/* Both kinds of file, from where apt-config says they are. */
MUST_USE bool apt_sources_add_files(GArray *sources, const char *list, const char *parts,
                                    GError **error);
